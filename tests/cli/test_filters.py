"""``--filter`` and ``shape`` through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from pyarrow import parquet

import gputex as library
from gputex.files.tables import read_description
from gputex.pipeline import collect, extract_to
from tests import needs, samples
from tests.cli.files import write
from tests.samples import assert_close
from tests.scans import noise, scan, write_scan

sitk = needs.package("SimpleITK")
BANK = "none,log:sigma=1.5,wavelet:name=haar:band=HL"
FEATURES = "firstorder:width=8,shape,riu2"
SPACING = (2.0, 1.0, 0.5)


def rows(paths, features, **options):
    table, report = collect(paths, features, workers=1, **options)
    assert not report.failures
    assert report.rows == len(table)
    return table


def values(table, names):
    return np.column_stack([table[name].to_numpy() for name in names])


def settings(path):
    return read_description(path)["settings"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_response_is_a_row_or_with_wide_some_columns(device):
    images = samples.tiles((2, 32, 48))
    for k, image in enumerate(images):
        write(f"in/{k}.png", image)
    tiles = images.reshape(2, 2, 16, 3, 16).swapaxes(2, 3).reshape(-1, 16, 16)
    wide = rows("in", FEATURES, filter=BANK, tile=16, wide=True, device=device)
    names = library.feature_names(FEATURES, filter=BANK)
    assert wide.column_names == ["path", "page", "y", "x", "label", *names]
    assert_close(values(wide, names), library.features(tiles, FEATURES, filter=BANK, device="cpu"))
    long = rows("in", FEATURES, filter=BANK, tile=16)
    assert long["filter"].to_pylist() == BANK.split(",") * len(tiles)
    assert long["x"].to_pylist()[::3] == wide["x"].to_pylist()
    for k, text in enumerate(BANK.split(",")):
        expected = library.features(tiles, FEATURES, filter=text)
        assert_close(values(long, library.feature_names(FEATURES))[k::3], expected)


def test_small_images_of_different_sizes_are_each_filtered_alone():
    images = [samples.tiles((20 + k, 22), seed=k) for k in range(3)]
    for k, image in enumerate(images):
        write(f"in/{k}.png", image)
    found = values(rows("in", "riu2", filter="log:sigma=2"), library.feature_names("riu2"))
    assert_close(found, [library.features(each, "riu2", filter="log:sigma=2") for each in images])


@pytest.mark.parametrize("tile", [None, 32])
def test_objects_have_the_image_round_them_and_keep_judges_the_pixels(tile):
    image, regions = samples.tiles((64, 64)), np.zeros((64, 64), np.uint8)
    regions[2:14, 18:31], regions[34:45, 3:15], regions[50:60, 50:62] = 1, 2, 3
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", image, tile=(16, 16))
    write("masks/a.png", regions)
    options = {"filter": BANK, "keep": (10, 250)}
    table = rows("in", FEATURES, masks="masks", tile=tile, wide=True, **options)
    boxes = [np.s_[:32, :32], np.s_[32:, :32], np.s_[32:, 32:]] if tile else [np.s_[:, :]]
    expected = [
        library.region_features(image[b], regions[b], FEATURES, **options)[1] for b in boxes
    ]
    assert_close(values(table, library.feature_names(FEATURES, filter=BANK)), np.vstack(expected))


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_scan_is_filtered_in_millimetres_whatever_the_order_of_its_axes(has_gaps, device):
    voxels, mask = noise((12, 30, 44)).astype(np.float32), np.zeros((12, 30, 44), np.uint8)
    mask[4:8, 12:18, 18:27], mask[:3, :5, :6] = 1, 2
    if has_gaps:
        voxels[3:9, 15:26, 25:] = np.nan
    chosen, options = "ibsi:width=25,shape", {"filter": "log:sigma=1.5,wavelet:name=db2:band=HLL"}
    options["keep"] = (-300, 5000)
    for name, array in (("a", voxels), ("a_mask", mask)):
        image = scan(array, SPACING[::-1])
        write_scan(f"in/{name}.nrrd", image)
        write_scan(
            f"in/b{name[1:]}.nrrd", sitk.Flip(sitk.PermuteAxes(image, (1, 2, 0)), (True,) * 3)
        )
    table = rows("in", chosen, masks="in", volume=True, wide=True, device=device, **options)
    _, expected = library.region_features(voxels, mask, chosen, ndim=3, spacing=SPACING, **options)
    names = library.feature_names(chosen, ndim=3, filter=options["filter"])
    assert_close(values(table, names), np.vstack([expected, expected]))
    assert table["shape_voxel_volume"][1].as_py() == 3 * 5 * 6


def test_each_response_and_channel_gets_a_range_and_a_zero_of_its_own(gputex):
    image = np.dstack([samples.tiles((40, 40)) // k for k in (1, 4, 2)])
    write("in/a.png", image)
    line = "extract in -o t.parquet --features glcm,oltp --filter none,log:sigma=1+3 --channel 0,1"
    status, _, said = gputex(line)
    assert (status, "The response of log:sigma=1 has the range" in said) == (0, True)
    table, made = parquet.read_table("t.parquet"), settings("t.parquet")
    assert (made["filter"], made["gray_ranges"]) == ("none,log:sigma=1,log:sigma=3", None)
    found = values(table, library.feature_names("glcm,oltp")).reshape(2, 3, -1)
    for channel, ranges in enumerate(made["response_ranges"]):
        assert_close(found[channel, 0], library.features(image[..., channel], "glcm,oltp"))
        for row, (text, (low, high)) in zip(found[channel, 1:], ranges.items(), strict=True):
            response = library.filtered(image[..., channel], text)
            assert (low, high) == pytest.approx(library.gray_range(response))
            assert_close(
                row, library.features(response, f"glcm:low={low}:high={high},oltp:zero={low}")
            )


def test_an_update_keeps_the_ranges_while_they_serve_and_other_filters_are_refused():
    def update(**options):
        report = extract_to(
            "t.csv", "in", "glcm", **{"filter": "log:sigma=1", "workers": 1} | options
        )
        return report.unchanged, settings("t.csv")["response_ranges"]

    quiet = np.random.default_rng(0).integers(100, 120, (5, 64, 64), np.uint8)
    for k in range(4):
        write(f"in/{k}.png", quiet[k])
    _, first = update()
    write("in/4.png", quiet[4])
    assert update() == (4, first)
    write("in/5.png", samples.tiles((64, 64)))
    unchanged, wider = update()
    assert (unchanged, wider[0]["log:sigma=1"][1] > 5 * first[0]["log:sigma=1"][1]) == (0, True)
    for change in ({"filter": "log:sigma=2"}, {"wide": True}):
        with pytest.raises(FileExistsError, match="other settings"):
            update(**change)


@pytest.mark.parametrize("job", ["extract in -o t.csv", "map in -o maps --window 5 --step 4"])
def test_a_file_whose_response_the_range_does_not_serve_fails(gputex, job):
    write("in/quiet.png", np.random.default_rng(0).integers(100, 104, (500, 500), np.uint8))
    write("in/loud.png", np.random.default_rng(0).integers(0, 256, (12, 12), np.uint8))
    status, _, said = gputex(f"{job} --features glcm:levels=8 --filter log:sigma=1 --workers 1")
    assert status == 1
    assert "loud.png" in said
    assert "of its response to log:sigma=1 outside the range of the run" in said


def test_refusals_and_a_warning(gputex):
    write("in/a.png", samples.tiles((20, 20)))
    extract = "extract in -o t.csv --overwrite --workers 1 --features riu2 --filter"
    for text, message in (
        ("mean:size=21", "is wider than the image or tile of 20×20"),
        ("log:sigma=2mm", "a length of 2mm needs the size of a pixel"),
        ("gabour", "did you mean gabor"),
    ):
        status, _, said = gputex(f"{extract} {text}")
        assert (status > 0, message in said) == (True, True), said
    assert "no map" in gputex("map in -o maps --features shape")[2]
    write_scan("scan.nrrd", scan(noise((8, 20, 20)), (1, 1, 3)))
    extract = extract.replace(" in ", " scan.nrrd --volume ")
    assert "only 0.33 voxels along one axis" in gputex(f"{extract} log:sigma=1")[2]
    assert "Lengths are millimetres here" in gputex(f"{extract} log:sigma=9")[2]


@pytest.mark.parametrize("text", [None, "log:sigma=1"])
def test_wide_joins_the_files_that_share_a_mask_with_or_without_a_filter(text):
    stains = dict(zip(("DNA", "Mito"), samples.tiles((2, 24, 24)), strict=True))
    cells = np.kron([[1, 2], [3, 4]], np.ones((12, 12))).astype(np.uint8)
    for name, image in (*stains.items(), ("mask", cells)):
        write(f"in/A01_{name}.png", image)
    table = rows("in", "riu2", masks="in", wide=True, filter=text)
    for stain, image in stains.items():
        names = [f"{stain}_{name}" for name in library.feature_names("riu2", filter=text)]
        expected = library.region_features(image, cells, "riu2", filter=text).values
        assert_close(values(table, names), expected)


@pytest.mark.parametrize(("bands", "prefixes"), [((), [""]), ((2,), ["ch0_", "ch1_"])])
def test_wide_takes_all_channels_and_train_and_cytominer_read_the_table(gputex, bands, prefixes):
    for k in range(8):
        Path(f"in/{k % 2}").mkdir(parents=True, exist_ok=True)
        image = samples.tiles((*bands, 32, 32), seed=k) // (1 + 7 * (k % 2))
        tifffile.imwrite(f"in/{k % 2}/{k}.tif", image, metadata={"axes": "CYX"[-image.ndim :]})
    job = "--features riu2 --filter none,mean:size=3 --tile 16 --wide --workers 1"
    assert gputex(f"extract in -o t.parquet {job}")[0] == 0
    names = library.feature_names("riu2", filter="none,mean:size=3")
    names = [prefix + name for prefix in prefixes for name in names]
    table = parquet.read_table("t.parquet")
    assert table.column_names == ["path", "page", "y", "x", "label", *names]
    assert_close(library.to_cytominer(table).iloc[:, -len(names) :], values(table, names))
    assert gputex("train t.parquet -o m.gputex --workers 1")[0] == 0
    status, _, said = gputex("predict m.gputex in -o p.csv --workers 1")
    assert status == 0, said


@pytest.mark.parametrize("job", ["extract in -o t.csv", "map in -o maps --window 5"])
@pytest.mark.parametrize("binning", ["width=8:low=0", "levels=8:low=0:high=255"])
def test_responses_that_the_stated_ends_clip_are_named(gputex, job, binning):
    write("in/a.png", image := samples.tiles((40, 40)))
    share = np.mean(library.filtered(image, "log:sigma=1") < 0)
    bank = "none,mean:size=3,log:sigma=1"
    status, _, said = gputex(f"{job} --features glcm:{binning} --filter {bank} --workers 1")
    assert status == 0
    assert f"clips the pixels of 1 response: log:sigma=1 ({share:.1%})." in said
    assert "outside the grey range" not in said


def test_stated_ends_are_honoured_and_only_the_pixels_of_objects_are_counted(device):
    image, regions = np.full((40, 40), 10, np.uint8), np.zeros((40, 40), np.uint8)
    image[:20], regions[2:12, 2:12], regions[5:15, 20:30] = samples.tiles((20, 40)) | 128, 1, 2
    write("in/a.png", image)
    write("masks/a.png", regions)
    options = {"masks": "masks", "filter": "mean:size=3", "workers": 1, "device": device}
    assert not collect("in", "glcm:width=4:low=100", **options)[1].warnings
    table, report = collect("in", chosen := "glcm:width=4:low=190", **options)
    share = np.mean(library.filtered(image, "mean:size=3")[regions > 0] < 190)
    assert f"mean:size=3 ({share:.1%})" in report.warnings[0]
    expected = library.region_features(image, regions, chosen, filter="mean:size=3").values
    assert_close(values(table, library.feature_names(chosen)), expected)


@pytest.mark.parametrize("options", [{"tile": 16}, {"masks": "masks"}])
def test_samples_whose_response_falls_in_one_bin_are_counted(options, device):
    image = np.random.default_rng(0).integers(100, 120, (32, 32), np.uint8)
    image[:16, :16] = samples.tiles((16, 16))
    write("in/a.png", image)
    regions = np.kron([[1, 2], [3, 4]], np.pad(np.ones((12, 12), np.uint8), 2))
    write("masks/a.png", regions.astype(np.uint8))
    options = {"filter": "mean:size=3,log:sigma=1", "workers": 1, "device": device, **options}
    table, report = collect("in", "glcm:width=64", **options)
    assert np.count_nonzero(table["glcm_contrast"].to_numpy() == 0) == 3
    [said] = report.warnings
    assert "one bin in samples of 1 response: mean:size=3 (3 of 4)." in said
    assert not collect("in", "glcm:width=1", **options)[1].warnings


def test_the_responses_of_a_volumes_objects_are_counted_too(device):
    voxels, mask = 110 + noise((8, 16, 16)) % 9, np.zeros((8, 16, 16), np.uint8)
    mask[1:6, 1:6, 1:6], mask[1:6, 9:15, 9:15], voxels[:, 11:, 11:] = 1, 2, 400
    write_scan("in/a.nrrd", scan(voxels, (1, 1, 1)))
    write_scan("in/a_mask.nrrd", scan(mask, (1, 1, 1)))
    options = {"masks": "in", "volume": True, "filter": "mean:size=3", "device": device}
    clipped, flat = collect("in", "glcm:width=25:low=0:high=300", workers=1, **options)[1].warnings
    share = np.mean(library.filtered(voxels, "mean:size=3", ndim=3)[mask > 0] > 300)
    assert f"mean:size=3 ({share:.1%})" in clipped
    assert "mean:size=3 (1 of 2)" in flat


@pytest.mark.parametrize(
    ("declared", "options", "pixels"),
    [
        (0.5, {}, 4),
        (None, {"pixel_size": 0.5}, 4),
        (0.5, {"level": 1}, 2),
        (0.5, {"mpp": 1}, 2),
    ],
)
def test_millimetres_use_a_slides_pixel_size_and_other_lengths_stay_pixels(
    declared, options, pixels
):
    image = samples.tiles((96, 96))
    size = {"PhysicalSizeX": declared, "PhysicalSizeY": declared} if declared else {}
    with tifffile.TiffWriter("a.ome.tif") as file:
        file.write(image, subifds=1, tile=(16, 16), metadata=size)
        file.write(image[::2, ::2], subfiletype=1, tile=(16, 16))
    chosen, bank = "glcm:levels=8,shape", "log:sigma={0}+1,gabor:wavelength={0}"
    names = library.feature_names(chosen)
    found, expected = (
        values(rows("a.ome.tif", chosen, filter=bank.format(length), **options), names)
        for length in ("0.002mm", f"{pixels}px")
    )
    assert_close(found, expected)


def test_a_map_takes_millimetres_and_too_few_pixels_are_pointed_out(gputex):
    write("a.png", samples.tiles((40, 40)))
    job = "a.png --pixel-size 0.5 --features glcm:levels=8:only=idm --filter log:sigma="
    for length in ("0.001mm", "2px"):
        assert gputex(f"map -o {length}.tif --window 5 {job}{length}")[0] == 0
    assert_close(tifffile.imread("0.001mm.tif"), tifffile.imread("2px.tif"))
    assert "only 0.4 pixels along one axis" in gputex(f"extract -o t.csv {job}0.0002mm")[2]


def test_a_map_has_bands_for_each_response(gputex):
    image, mask = samples.tiles((60, 70)), np.add.outer(range(60), range(70)) > 30
    write("a.png", image)
    write("mask.png", mask.astype(np.uint8))
    line = "map a.png -o m.tif --masks mask.png --window 7 --features glcm:levels=8:only=idm"
    assert gputex(f"{line} --filter none,log:sigma=2")[0] == 0
    with tifffile.TiffFile("m.tif") as file:
        found, made = file.asarray(), json.loads(file.pages[0].description)["settings"]
    [(low, high)] = made["response_ranges"][0].values()
    chosen, options = library.GLCM(levels=8, only=["idm"]), {"window": 7, "mask": mask}
    plain = library.feature_map(image, chosen, **options)
    log = library.feature_map(
        image, f"{chosen}:low={low}:high={high}", filter="log:sigma=2", **options
    )
    np.testing.assert_allclose(found[mask], np.dstack([plain, log])[mask], 1e-6)
    assert made["filter"] == "none,log:sigma=2"
