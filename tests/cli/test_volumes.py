"""Volumes through the commands: scans, stacks, their masks, and learning from them."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import gputex as library
from gputex.files.tables import read_description
from gputex.pipeline import collect
from gputex.pipeline.inputs import Input
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan
from gputex.pipeline.rows import parts
from gputex.pipeline.rows.form import RowForm, checked_features
from gputex.pipeline.source import Source
from tests import ibsi, needs, scans
from tests.cli.files import matrix, table, write
from tests.scans import noise, scan, two_objects, write_scan, write_series, write_slice

sitk = needs.package("SimpleITK")
zarr = needs.package("zarr")

FEATURES = "ibsi:width=25,ulbp"
NAMES = library.feature_names(FEATURES, ndim=3)
EXTRACT = f"extract -o t.parquet --overwrite --workers 1 --volume --features {FEATURES}"
assert_close = partial(np.testing.assert_allclose, rtol=1e-12)


def rows_of(gputex, line, status=0):
    found = gputex(f"{EXTRACT} {line}")
    assert found[0] == status, found
    return table()


def alike(rows):
    values = matrix(rows, NAMES)
    assert_close(values, np.broadcast_to(values[0], values.shape))
    return values[0]


def reasons(*paths, **options):
    return dict(collect(paths, "glrlm:width=25", workers=1, volume=True, **options)[1].failures)


@pytest.mark.parametrize("layers", [2, 3, 4])
def test_layers_of_segments_are_not_taken_for_colours(gputex, layers):
    write_scan("a.nii", noise())
    labels = np.stack([np.roll(two_objects(), k, 2) for k in range(layers)], -1).astype(np.uint8)
    segments = sitk.GetImageFromArray(labels, isVector=True)
    segments.CopyInformation(sitk.ReadImage("a.nii"))
    segments.SetMetaData("Segment0_Layer", "0")
    sitk.WriteImage(segments, "a.seg.nrrd")
    assert "a label image has one" in reasons("a.nii", masks="a.seg.nrrd")["a.nii"]


def test_every_format_gives_the_row_of_its_array(gputex):
    voxels, size = noise(), dict(zip("XYZ", 1000 * np.array(scans.SPACING), strict=True))
    for name in ("a.nii.gz", "b.nrrd", "c.mhd"):
        write_scan(f"in/{name}", voxels)
    write_scan("in/flipped.nii", sitk.Flip(sitk.PermuteAxes(scan(voxels), (2, 0, 1)), [True] * 3))
    write_series("in/series", voxels, ending="")
    sizes = {f"PhysicalSize{axis}": side for axis, side in size.items()}
    write("in/d.ome.tif", voxels, metadata={"axes": "ZYX", **sizes})
    about = {"axes": "ZYX", "unit": "um", "spacing": size["Z"]}
    resolution = 1 / size["X"], 1 / size["Y"]
    write("in/e.tif", voxels.astype("f4"), imagej=True, resolution=resolution, metadata=about)
    group = zarr.open_group("in/f.zarr")
    group.create_array("0", shape=voxels.shape, dtype=voxels.dtype, chunks=(3, 8, 8))[:] = voxels
    steps = [{"type": "scale", "scale": scans.SPACING[::-1]}]
    axes = [{"name": name, "unit": "millimeter"} for name in "zyx"]
    levels = [{"path": "0", "coordinateTransformations": steps}]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": levels}]
    rows = rows_of(gputex, "in --spacing 1.5")
    assert len(rows["path"]) == 8
    assert "series" in rows["path"]
    alike(rows)

    np.save("in/g.npy", voxels)
    write("in/h.tif", voxels)
    rows = rows_of(gputex, "in")
    assert len(rows["path"]) == 10
    assert "z" not in rows
    assert_close(alike(rows), library.features(voxels, FEATURES, ndim=3))
    assert reasons("in/g.npy", "in/a.nii.gz", spacing=2) == {
        "g.npy": "does not say how large its voxels are; leave out `spacing=`."
    }


def test_each_object_is_a_row_with_its_kept_voxels(gputex):
    voxels, labels = noise(), two_objects()
    labels[0, 0, 15] = 9
    voxels[0, 0, 15] = 0
    write_scan("in/ct_image.nii.gz", voxels)
    write_scan("in/ct_mask.nii.gz", labels)
    rows = rows_of(gputex, "in --masks in --keep -100:250")
    ids, wanted = library.region_features(voxels, labels, FEATURES, ndim=3, keep=(-100, 250))
    assert rows["object"] == ids.tolist()
    assert_close(matrix(rows, NAMES), wanted)
    kept = (voxels >= -100) & (voxels <= 250)
    assert rows["area"] == [np.count_nonzero(kept & (labels == k)) for k in ids]
    centroids = matrix(rows, [f"centroid_{axis}" for axis in "zyx"])
    np.testing.assert_allclose(centroids, ndimage.center_of_mass(kept, labels, ids))
    settings = read_description(Path("t.parquet"))["settings"]
    assert (settings["volume"], settings["keep"]) == (True, "-100:250")


def test_times_and_channels_have_rows_of_their_own(gputex):
    voxels = noise((2, 8, 2, 14, 16))
    write("a.ome.tif", voxels, metadata={"axes": "TZCYX"})
    np.save("m.npy", two_objects())
    rows = rows_of(gputex, "a.ome.tif --masks m.npy --channel all")
    keys = list(zip(rows["t"], rows["object"], rows["channel"], strict=True))
    assert keys == [(t, k, c) for t in (0, 1) for k in (3, 7) for c in (0, 1)]
    wanted = [
        library.features(voxels[t, :, c], FEATURES, mask=two_objects() == k, ndim=3)
        for t, k, c in keys
    ]
    assert_close(matrix(rows, NAMES), wanted)
    assert len(rows_of(gputex, "a.ome.tif --wide")["ch1_ulbp_xy_00"]) == 2


def test_four_slices_that_were_saved_as_colours_can_be_named_a_volume(gputex):
    write("a.tif", noise()[:4], photometric="rgb", planarconfig="separate")
    assert "pass --axes ZYX" in gputex(f"{EXTRACT} a.tif")[2]
    rows = rows_of(gputex, "a.tif --axes ZYX")
    assert_close(alike(rows), library.features(noise()[:4], FEATURES, ndim=3))


def test_an_empty_mask_and_an_object_that_resampling_loses(gputex):
    speck = np.zeros_like(two_objects())
    for name in ("empty", "speck"):
        write_scan(f"in/{name}.nii", noise())
        write_scan(f"in/{name}_mask.nii", speck)
        speck[3, 6, 7] = 1
    status, _, errors = gputex(f"{EXTRACT} in --masks in --spacing 6")
    assert (status, "No object was found in" in errors) == (0, True)
    assert (table()["path"], table()["area"]) == (["speck.nii"], [0])
    assert np.isnan(matrix(table(), NAMES)).all()


def test_series_may_be_the_channels_of_one_volume(gputex):
    write_series("in/p_t1", noise())
    write_series("in/p_t2", noise(seed=1))
    write_scan("in/p_mask.nii", two_objects())
    rows = rows_of(gputex, "in --masks in --match '_(?P<channel>t.)$'")
    assert (rows["path"], rows["channel"]) == (["p_t1", "p_t2"] * 2, ["t1", "t2"] * 2)
    wanted = library.features(noise(seed=1), FEATURES, mask=two_objects() == 7, ndim=3)
    assert_close(matrix(rows, NAMES)[3], wanted)


def test_many_objects_are_cut_into_parts(tmp_path, monkeypatch):
    write_scan(tmp_path / "a.nii", noise())
    write_scan(tmp_path / "m.nii", two_objects())
    monkeypatch.setattr(parts, "PART_PIXELS", 300)
    options = Options.of(masks=tmp_path / "m.nii", volume=True)
    form = RowForm(Plan(options), checked_features("riu2", options))
    image = Input(str(tmp_path / "a.nii"), mask=options.masks)
    with closing(Source(image, options.reading)) as source:
        assert [part.rows for part in parts.cut(source, form)] == [range(1), range(1, 2)]


def test_a_mask_is_matched_in_space_and_one_from_elsewhere_is_refused(gputex):
    mask, tilted = scan(two_objects()), scan(two_objects())
    tilted.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0, 0, 0.1).GetMatrix())
    masks = {
        "plain": mask,
        "turned": sitk.Flip(sitk.PermuteAxes(mask, (1, 2, 0)), [True, False, True]),
        "cropped": mask[1:15, 2:13, 1:],
        "origin": scan(two_objects(), origin=np.add(scans.ORIGIN, (0, 0, 2 * scans.SPACING[2]))),
        "spacing": scan(two_objects(), spacing=(1, 1, 1)),
        "direction": tilted,
    }
    for name, labels in masks.items():
        write_scan(f"in/{name}.nii.gz", noise())
        write_scan(f"masks/{name}.nrrd", labels)
    rows = rows_of(gputex, "in --masks masks --spacing 1", status=1)
    values = matrix(rows, ["area", "centroid_z", "centroid_x", *NAMES]).reshape(3, 2, -1)
    assert_close(values, values[[0, 0, 0]])
    failed = Path("t.parquet.errors.csv").read_text()
    for cause in ("origin", "spacing", "direction"):
        assert f"{cause}.nrrd has another {cause} than the image" in failed


@pytest.mark.parametrize("inside", ["tumour_label.nrrd", "mask.nii.gz"])
def test_a_series_finds_its_mask_and_resumes(gputex, inside):
    for name in ("beside", "inside"):
        paths = write_series(f"in/{name}", noise())
    write_scan("in/beside_mask.nii.gz", two_objects())
    write_scan(f"in/inside/{inside}", two_objects())
    write_scan("in/raw.mhd", noise())
    write_scan("in/raw_seg.mha", two_objects())
    line = f"{EXTRACT.replace('--overwrite', '')} in --masks in"
    assert gputex(line)[0] == 0
    assert table()["path"] == [name for name in ("beside", "inside", "raw.mhd") for _ in "12"]
    assert len({*table()["ulbp_xz_00"]}) == 2
    assert "3 unchanged" in gputex(line)[1]
    write_slice(paths[4], noise()[0], 4)
    Path("in/raw.raw").write_bytes(noise(seed=1).tobytes())
    assert "1 unchanged" in gputex(line)[1]
    status, _, errors = gputex(f"{line} --spacing 2")
    assert (status, "no --spacing" in errors) == (2, True)


def test_a_folder_of_dicom_and_its_faults_name_no_patient(gputex):
    write_series("in/two", noise())
    write_series("in/two", noise(seed=1), series=2)
    write_slice("in/two/contours.dcm", None, kind=scans.RTSTRUCT)
    write_slice("in/two/report.dcm", None, kind=scans.REPORT)
    write_series("in/gap", noise())[3].unlink()
    write_slice(write_series("in/uneven", noise())[3], noise()[3], 3.3)
    write_slice(write_series("in/twice", noise())[3], noise()[3], 4)
    cut = write_series("in/cut", noise())[-1]
    cut.write_bytes(cut.read_bytes()[:-100])
    Path("in/junk.nii.gz").write_bytes(b"junk" * 200)
    status, *said = gputex(f"{EXTRACT} in")
    assert (status, table()["path"]) == (1, ["two/IM01.dcm", "two/IM02.dcm"])
    wanted = library.features(np.array([noise(), noise(seed=1)]), FEATURES, ndim=3)
    assert_close(matrix(table(), NAMES), wanted)
    for words in ("gap: lacks a slice", "uneven: lacks", "twice: has two slices", "RTSTRUCT"):
        assert words in said[1]
    assert "junk.nii.gz: is truncated" in said[1]
    assert f"{cut.name}, that is truncated" in said[1]
    written = b"".join(path.read_bytes() for path in Path().glob("t.*")) + "".join(said).encode()
    assert scans.SECRET.encode() not in written
    assert b"19670231" not in written
    assert "RTSTRUCT" in str(reasons("in/uneven", masks="in/two/contours.dcm"))


def test_a_series_of_several_times_takes_its_folders_mask(gputex):
    voxels = noise((2, 8, 14, 16))
    for t, z in np.ndindex(2, 8):
        write_slice(f"in/dce/{z}{1 - t}", voxels[t, z], z, more={(0x20, 0x100): ("IS", str(t))})
    write_scan("in/dce_mask.nii.gz", two_objects() // 7)
    rows = rows_of(gputex, "in --masks in")
    assert (rows["path"], rows["t"]) == (["dce", "dce"], [0, 1])
    mask = two_objects() == 7
    wanted = [library.features(volume, FEATURES, mask=mask, ndim=3) for volume in voxels]
    assert_close(matrix(rows, NAMES), wanted)


def test_padding_is_left_out_of_a_volume(gputex):
    voxels = noise()
    voxels[:, :3] = -2000
    write_series("in", voxels, more={(0x28, 0x120): ("SS", np.int16(-2000).tobytes())})
    wanted = library.features(voxels, FEATURES, mask=voxels != -2000, ndim=3)
    assert_close(alike(rows_of(gputex, "in")), wanted)


def test_without_volume_the_rows_are_slices_and_it_says_so(gputex):
    voxels = noise()
    write_series("in", voxels)
    write_scan("m.nrrd", sitk.Flip(scan(two_objects()), [False, True, True]))
    status, _, errors = gputex("extract in --masks m.nrrd --features ibsi:width=25 -o t.parquet")
    assert (status, "its rows are slices" in errors, "--volume" in errors) == (0, True, True)
    assert table()["z"] == [1, 2, 3, 3, 4, 4, 5, 5, 6, 7]


@pytest.mark.parametrize("options", ["--volume", "", "--volume --spacing 1"])
def test_a_chosen_range_counts_only_kept_values(gputex, options):
    write_scan("a.nii", noise())
    assert gputex(f"extract a.nii --features glcm --keep 0:100 {options} -o t.parquet")[0] == 0
    [ends] = read_description(Path("t.parquet"))["settings"]["gray_ranges"]
    assert ends == pytest.approx([0, 100], abs=2)


def test_keep_serves_the_jobs_on_2d_images(gputex):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    Image.fromarray(pixels).save("a.png")
    assert gputex("encode a.png --pattern gray:levels=4 --keep 10:200 -o out")[0] == 0
    assert ((np.array(Image.open("out/a.png")) == 4) == ((pixels < 10) | (pixels > 200))).all()
    assert gputex("extract a.png --features gldzm:levels=4 --keep 10:200 -o t.parquet")[0] == 0
    wanted = library.features(pixels, "gldzm:levels=4", keep=(10, 200))
    assert matrix(table(), library.feature_names("gldzm")).tolist() == [wanted.tolist()]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("extract in --spacing 2", "give --volume too"),
        ("extract in --volume --spacing 0", "above 0"),
        ("extract in --volume --spacing nan", "above 0"),
        ("extract in --volume --spacing 0.00001", "a larger --spacing"),
        ("extract in --keep 5:1", "as in -"),
        ("extract in --keep 5", "as in -"),
        ("extract in --volume --tile 4", "not cut into tiles"),
        ("extract in --volume --tissue", "for slides"),
        ("extract flat.npy --volume", "one slice, not a volume"),
        ("extract stack.npy --volume --spacing 1", "how large its voxels are"),
        ("extract bare.nrrd --volume --spacing 1", "how large its voxels are"),
        ("train in --volume --augment", "changes 2-D images"),
        ("map flat.npy --volume", "works on 2-D images"),
        ("encode in --volume", "works on 2-D images"),
        ("segment in --clusters 2 --spacing 2", "works on 2-D images"),
        ("robustness in --volume", "works on 2-D images"),
    ],
)
def test_what_makes_no_sense_is_refused_before_any_work(gputex, line, words):
    write_scan("in/a.nii", noise())
    np.save("flat.npy", noise()[0])
    np.save("stack.npy", noise())
    header = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 5 5 5\nencoding: raw\n\n"
    Path("bare.nrrd").write_bytes(header + bytes(125))
    output = "t.tif" if line.startswith("map") else "t.csv"
    status, _, errors = gputex(f"{line} -o {output}")
    assert (status, errors.count("\n"), words in errors) == (2, 1, True), errors
    assert not list(Path().glob("t.*"))


def layered(name, seed, shape=(12, 14, 14)):
    """Only the order of the slices tells the classes apart."""
    blur = (2 * (name == "smooth"), 1, 1)
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return (100 * field / field.std()).astype(np.int16)


def write_classes(masked):
    for k, name in enumerate(["rough", "smooth"] * 5):
        write_scan(f"in/{name}/{k}.nii.gz", scan(layered(name, k), (1, 1, 1)))
        if masked:
            labels = np.zeros((12, 14, 14), np.uint8)
            labels[1:11, 1:13, :7], labels[1:11, 1:13, 7:] = 1, 2
            write_scan(f"in/{name}/{k}_mask.nii.gz", scan(labels, (1, 1, 1)))


def test_a_model_remembers_how_its_volumes_were_read(gputex):
    write_classes(masked=False)
    status, said, _ = gputex("train in --volume --spacing 1 --keep -250:250 -o m.gputex")
    assert (status, "cannot segment" in said) == (0, True)
    assert "learnt from volumes" in gputex("segment m.gputex in -o classes")[2]
    for name in ("rough", "smooth"):
        finer = layered(name, 99).repeat(2, axis=0).astype(np.float32)
        write_scan(f"new/{name}/a.nrrd", scan(finer, (1, 1, 0.5)))
    assert gputex("predict m.gputex new -o t.parquet")[0] == 0
    assert table()["predicted"] == ["rough", "smooth"]
    reading = library.load_model("m.gputex").reading
    assert (reading["spacing"], reading["keep"]) == (1, "-250:250")
    assert gputex("segment m.gputex new -o out")[0] == 2


def test_evaluate_takes_volumes_and_their_table(gputex):
    write_classes(masked=True)
    write_scan("in/rough/0.nii.gz", scan(layered("smooth", 77), (1, 1, 1)))
    status, said, _ = gputex("evaluate in --volume --masks in --classifier lda --folds 2")
    assert (status, "20 objects" in said, " --volume" in said) == (0, True, True)
    assert "rough/0.nii.gz" in Path("evaluation/misclassified.csv").read_text()
    assert gputex("extract in --volume --masks in --features riu2 -o t.parquet")[0] == 0
    status, said, _ = gputex("evaluate t.parquet -o again --classifier lda --folds 2")
    assert (status, "gputex train t.parquet --features riu2" in said) == (0, True)
    assert json.loads(Path("again/ranking.csv.gputex.json").read_text())["settings"]["folds"] == 2


def test_the_estimators_take_stacks_and_lists_of_volumes():
    names = ["rough", "smooth"] * 5
    volumes = np.array([layered(name, k) for k, name in enumerate(names)])
    transformer = library.TextureFeatures("riu2,glrlm:levels=8", ndim=3).fit(volumes)
    hidden = np.ma.array(volumes[1], mask=volumes[1] > 50)
    rows = transformer.transform([volumes[0], hidden, hidden.astype(float).filled(np.nan)])
    assert rows.shape == (3, len(transformer.get_feature_names_out()))
    assert_close(rows[0], transformer.transform(volumes)[0])
    assert_close(rows[1], rows[2])
    classifier = library.TextureClassifier(ndim=3).fit(volumes, names)
    new = [layered(name, 99, (14, 12, 20)) for name in names[:2]]
    assert classifier.predict(new).tolist() == names[:2]
    with pytest.raises(ValueError, match=r"\(n, D, H, W\)"):
        transformer.transform(volumes[0])


@pytest.mark.parametrize(
    ("dataset", "image", "mask", "options", "bins"),
    [
        ("digital_phantom", "digital_image.nii.gz", "digital_mask.nii.gz", "", "width=1:low=1"),
        ("config_A", "ct_image.nii.gz", "ct_mask.nii.gz", "--keep=-500:400", "width=25:low=-500"),
        (
            "config_C",
            "dicom",
            "ct_mask.nii.gz",
            "--spacing 2 --keep=-1000:400",
            "width=25:low=-1000",
        ),
    ],
)
def test_ibsi_reference_values(gputex, data, dataset, image, mask, options, bins):
    folder = (data / "volumes").as_posix()

    def measure(volume, merge):
        features = f"ibsi:{bins}" + ":merge=true" * merge
        files = f"{folder}/{image} --masks {folder}/{mask} {'--volume' * volume}"
        line = f"extract {files} {options} --features {features} -o t.parquet --overwrite"
        assert gputex(line)[0] == 0
        return matrix(table(), library.feature_names(features))

    ibsi.check(data, dataset, measure)


@pytest.mark.parametrize(
    ("options", "count"), [("", 125_256), ("--spacing 2 --keep=-1000:400", 45_981)]
)
def test_the_dicom_and_nifti_copies_of_the_ct_agree(gputex, data, options, count):
    folder = (data / "volumes").as_posix()
    files = f"{folder}/dicom {folder}/ct_image.nii.gz --masks {folder}/ct_mask.nii.gz"
    rows = rows_of(gputex, f"{files} {options}")
    assert rows["area"] == [count, count]
    assert_close(*matrix(rows, NAMES))


def test_the_contrast_of_brain1(gputex, data):
    folder = (data / "volumes/nrrd").as_posix()
    line = f"extract {folder} --masks {folder} --volume --features glcm:width=25 -o t.parquet"
    assert gputex(line)[0] == 0
    assert table()["glcm_contrast"] == pytest.approx([47.49], abs=0.01)


def test_a_spacing_in_the_wrong_unit_is_refused(gputex):
    write_scan("a.nrrd", scan(layered("rough", 0), (0.001, 0.001, 0.002)))
    status, _, said = gputex("extract a.nrrd --volume --spacing 1 -o t.csv")
    assert (status, "0.001×0.001×0.002 mm; give a smaller --spacing" in said) == (2, True)


@pytest.mark.parametrize(("other", "numbers"), [(7, [7, 255]), ((255, 0, 0), [0xFF0000, 0xFFFFFF])])
def test_an_object_of_a_colour_mask_has_one_number_in_all_slices(gputex, other, numbers):
    mask = np.zeros((6, 12, 12, 3), np.uint8)
    mask[:, :5], mask[3:, 6:] = 255, other
    write("m.tif", mask, photometric="rgb")
    write("a.tif", noise((6, 12, 12)), photometric="minisblack")
    assert gputex("extract a.tif --volume --masks m.tif -o t.parquet")[0] == 0
    assert (table()["object"], table()["area"]) == (numbers, [216, 360])
