"""Rows are compared with the array functions, called on tiles that plain slicing cuts."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from PIL import Image

import gputex
from gputex.core.errors import ReportWarning
from gputex.pipeline import collect, extract_to
from gputex.pipeline.resume.store import open_store
from gputex.pipeline.rows import parts
from gputex.pipeline.rows.task import RowsTask
from gputex.pipeline.runner import open_pool
from tests import needs
from tests.emulator import arrays


def tiles_of(pixels, tile, stride):
    for y in range(0, pixels.shape[0] - tile + 1, stride):
        for x in range(0, pixels.shape[1] - tile + 1, stride):
            yield y, x, (slice(y, y + tile), slice(x, x + tile))


def assert_rows(table, columns, expected, spec="oltp,ulbpm"):
    """``expected`` lists each row's values in ``columns``, its pixels, and its mask or None."""
    keys = list(zip(*(table[name].to_pylist() for name in columns), strict=True))
    assert keys == [row[:-2] for row in expected]
    values = np.column_stack([table[name].to_numpy() for name in gputex.feature_names(spec)])
    wanted = [gputex.features(row[-2], spec, mask=row[-1], device="cpu") for row in expected]
    np.testing.assert_allclose(values, wanted, rtol=1e-9, atol=1e-9)


def test_a_row_for_each_tile_of_mixed_images(photos, device):
    photos.add("b/=1+1.png", (40, 56))
    photos.add("a/deep.png", (33, 17), np.uint16)
    photos.add("a,'木.bmp", (16, 16))
    table = gputex.extract(photos, tile=16, stride=12, device=device)
    assert table.column_names == ["path", "page", "y", "x", "label", *gputex.feature_names()]
    labels = {"a,'木.bmp": None, "a/deep.png": "a", "b/=1+1.png": "b"}
    expected = [
        (name, 0, y, x, label, photos.pixels[name][window], None)
        for name, label in labels.items()
        for y, x, window in tiles_of(photos.pixels[name], 16, 12)
    ]
    assert_rows(table, table.column_names[:5], expected)


def test_a_row_for_each_page_without_a_tile(photos, device):
    pages = [photos.rng.integers(0, 256, shape, np.uint8) for shape in [(9, 20), (20, 3), (9, 20)]]
    with tifffile.TiffWriter(photos.path / "a.tif") as writer:
        for page in pages:
            writer.write(page)
    stack = photos.rng.normal(size=(5, 8, 12)).astype(np.float32)
    np.save(photos.path / "b.npy", stack)
    expected = [("a.tif", index, page, None) for index, page in enumerate(pages)]
    expected += [("b.npy", index, page, None) for index, page in enumerate(stack)]
    spec = "riu2,glcm:levels=8:range=tile"
    assert_rows(gputex.extract(photos, spec, device=device), ["path", "page"], expected, spec)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_batching_mixed_sizes_changes_no_bit(photos, dtype):
    spec = "oltp,ulbpm,glcm:levels=16:range=tile,spectrum,clbp,mrelbp"
    for index, shape in enumerate(photos.rng.integers(25, 45, (12, 2))):
        photos.add(f"{index:02}.png", shape, dtype)
    table = gputex.extract(photos, spec, device="cpu")
    alone = [gputex.features(pixels, spec, device="cpu") for pixels in photos.pixels.values()]
    np.testing.assert_array_equal(np.column_stack(table.columns[5:]), alone)


@pytest.mark.parametrize(("stride", "limit"), [(16, 1100), (7, 5000), (40, 9000)])
def test_a_tiff_past_the_limit_is_read_in_pieces(photos, stride, limit):
    image = photos.rng.integers(0, 256, (2, 100, 150), np.uint8)
    tifffile.imwrite(photos.path / "a.tif", image, tile=(32, 32), compression="zlib")
    table = gputex.extract(photos, "riu2", tile=16, stride=stride, max_pixels=limit, workers=2)
    expected = [
        (index, y, x, page[window], None)
        for index, page in enumerate(image)
        for y, x, window in tiles_of(page, 16, stride)
    ]
    assert_rows(table, ["page", "y", "x"], expected, "riu2")


def test_files_that_are_larger_than_they_look_are_all_done(photos):
    for index in range(6):
        Image.new("L", (1500, 1500), index).save(photos.path / f"{index}.png")
    np.save(
        photos.path / "stack.npy", np.arange(5, dtype="u1").repeat(1200**2).reshape(5, 1200, -1)
    )
    table = gputex.extract(photos, "gray", workers=1)
    brightest = np.argmax([table[name].to_numpy() for name in gputex.feature_names("gray")], 0)
    assert brightest.tolist() == [*range(6), *range(5)]


@pytest.mark.parametrize("channel", [1, "all"])
def test_channels_of_colour_bands_and_planes(photos, channel):
    bands = photos.rng.integers(0, 256, (12, 24, 5), np.uint8)
    Image.fromarray(bands[..., :4] | np.uint8([0, 0, 0, 1])).save(photos.path / "a.png")
    tifffile.imwrite(photos.path / "b.tif", bands, photometric="minisblack", planarconfig="contig")
    planes = np.moveaxis(bands[..., :2], 2, 0)
    tifffile.imwrite(photos.path / "c.ome.tif", planes, metadata={"axes": "CYX"})
    expected = sorted(
        (name, 0, x, index)
        for name, count in [("a.png", 3), ("b.tif", 5), ("c.ome.tif", 2)]
        for x in (0, 12)
        for index in range(count)
        if channel in ("all", index)
    )
    columns = ["path", "page", "x", "channel"][: 4 if channel == "all" else 3]
    rows = [(*r[: len(columns)], bands[:, r[2] : r[2] + 12, r[3]], None) for r in expected]
    assert_rows(gputex.extract(photos, tile=12, channel=channel), columns, rows)


def test_each_bad_file_is_named_and_costs_no_other_its_rows(photos, watch):
    for name in ("a.png", "crash.png", "cut.jpg", "z.png"):
        photos.add(name)
    photos.add("deep.png", dtype=np.uint16)
    photos.add("small.png", (40, 2))
    photos.add("wide.bmp", (50, 60))
    tifffile.imwrite(photos.path / "wide.tif", np.zeros((50, 60), np.uint8), tile=(16, 16))
    np.save(photos.path / "long.npy", np.full((8, 8), 2**40))
    np.save(photos.path / "long-fine.npy", np.full((8, 8), 2**20))
    (photos.path / "cut.jpg").write_bytes((photos.path / "cut.jpg").read_bytes()[:-50])
    table, report = collect(photos, "riu2", max_pixels=2500)
    assert table["path"].to_pylist() == ["a.png", "deep.png", "long-fine.npy", "z.png"]
    reasons = {
        "crash.png": "crashed its decoder",
        "cut.jpg": "truncated",
        "long.npy": "32 bits",
        "small.png": "is 2×40, smaller than the 3×3",
        "wide.bmp": "tiled TIFF and read it in pieces with `tile=`, or raise `max_pixels=`",
        "wide.tif": "; read it in pieces with `tile=`, or raise `max_pixels=`",
    }
    assert [name for name, _ in report.failures] == list(reasons)
    for name, reason in report.failures:
        assert reasons[name] in reason


def test_a_link_that_leads_nowhere_is_named(photos):
    needs.symlink(photos.path / "link.png", "nowhere")
    assert "is a link to nowhere" in dict(collect(photos)[1].failures)["link.png"]


def test_extract_warns_of_failures_and_may_return_no_rows(photos):
    photos.add("a.png")
    with pytest.warns(UserWarning, match=r"a\.png: is 56×40, smaller than the tile of 64×64"):
        table = gputex.extract(photos, tile=64)
    assert table.shape == gputex.extract([]).shape == (0, 43)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 2}, "at least 3"),
        ({"tile": 6.5}, "whole number"),
        ({"stride": 8}, "`tile=` too"),
        ({"features": "oltq"}, "oltq"),
        ({"channel": "0,0"}, "channel"),
        ({"workers": 0}, "workers"),
        ({"device": "gpu"}, "cuda"),
        ({}, "no images in"),
    ],
)
def test_bad_options_are_refused_before_any_work(photos, options, message):
    with pytest.raises(ValueError, match=message):
        gputex.extract(photos, **options)


def test_a_script_needs_no_main_guard(photos, tmp_path):
    photos.add("a.png")
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path.insert(0, {str(Path(gputex.__file__).parents[1])!r})\n"
        "import gputex\n"
        "print(gputex.extract('photos', tile=20, workers=2, device='cpu').num_rows)\n"
        "print(*{'scipy', 'sklearn', 'matplotlib', 'cupy', 'pandas'} & set(sys.modules))\n"
    )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path).split() == [b"4"]


def test_cuda_all_feeds_every_card(photos, cupy, monkeypatch):
    cards = cupy.cuda.runtime.getDeviceCount()
    monkeypatch.setattr(RowsTask, "most_images", 3)
    for index in range(10 * cards):
        photos.add(f"{index}.bmp", (8 + index % 3, 8))
    table, report = collect(photos, "riu2", device="cuda:all", workers=cards)
    assert set(report.device.split(", ")) == {f"cuda:{index}" for index in range(cards)}
    expected = [(name, pixels, None) for name, pixels in sorted(photos.pixels.items())]
    assert_rows(table, ["path"], expected, "riu2")


def test_workers_reach_the_card_and_the_main_process_does_not(photos, emulator, monkeypatch):
    photos.add("a.png")
    monkeypatch.setattr("gputex.backends.choice.pays", lambda *_, **__: True)
    with arrays.recorded() as steps:
        table, report = collect(photos, "riu2")
    assert (report.device, steps) == ("cuda:0", [])
    assert_rows(table, ["path"], [("a.png", photos.pixels["a.png"], None)], "riu2")


def save_mask(photos, name, labels):
    path = photos.path / "masks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(labels).save(path)
    return labels


def cells():
    labels = np.zeros((40, 56), np.uint16)
    labels[2:30, 3:25], labels[5:38, 25:50], labels[35:, :2] = 700, 3, 9
    return labels


def test_a_row_for_each_object(photos, device):
    masks = {
        "a/x.bmp": save_mask(photos, "a/x_mask.tif", cells()),
        "b/x.bmp": save_mask(photos, "b/x.PNG", cells() == 3),
        "empty.png": save_mask(photos, "empty.png", cells() * 0),
    }
    expected = [
        (name, number, pixels, labels == number)
        for name, labels in masks.items()
        for pixels in [photos.add(name)]
        for number in np.unique(labels)[1:].astype(int)
    ]
    with pytest.warns(ReportWarning, match="No object was found in 1 image: empty.png"):
        table = gputex.extract(photos, masks=photos.path / "masks", device=device)
    assert table.column_names[:6] == ["path", "page", "y", "x", "label", "object"]
    assert_rows(table, ["path", "object"], expected)


@pytest.mark.parametrize("limit", [600, 10**6])
def test_a_row_for_each_object_in_each_tile(photos, limit):
    pixels, labels = photos.add("a.tif"), save_mask(photos, "a.tif", cells())
    expected = [
        (y, x, number, pixels[window], labels[window] == number)
        for y, x, window in tiles_of(pixels, 16, 8)
        for number in sorted(set(labels[window].ravel().tolist()) - {0})
    ]
    table = gputex.extract(photos, tile=16, stride=8, masks=photos.path / "masks", max_pixels=limit)
    assert_rows(table, ["y", "x", "object"], expected)


def test_a_bad_mask_is_that_files_error(photos):
    reasons = {"blur": "JPEG", "in/good": "no mask of its own", "none": "has no mask"}
    reasons |= {"size": "56×39", "two": "several masks"}
    for stem in [*reasons, "good", "in/unique"]:
        photos.add(f"{stem}.png")
    for name in ("good.png", "good.2.png", "unique.png", "blur.jpg", "two.bmp", "two.tif"):
        save_mask(photos, name, cells().astype(np.uint8))
    save_mask(photos, "size.png", cells()[1:])
    table, report = collect(photos, masks=photos.path / "masks")
    assert set(table["path"].to_pylist()) == {"good.png", "in/unique.png"}
    for (name, reason), (stem, part) in zip(report.failures, reasons.items(), strict=True):
        assert (name, part in reason) == (f"{stem}.png", True)


def test_the_rotated_textures(data):
    table = gputex.extract(data / "rotated", tile=64)
    assert table.num_rows == 1536
    last = table.slice(1535)
    with Image.open(data / "rotated" / last["path"][0].as_py()) as picture:
        image = np.asarray(picture)
    assert_rows(last, ["y", "x"], [(448, 448, image[448:, 448:], None)])


@pytest.mark.parametrize("step", [1, 1000])
def test_a_page_of_many_objects_is_cut_into_parts_that_give_the_same_rows(
    tmp_path, monkeypatch, step
):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 2, 40, 40), np.uint8)
    labels = np.random.default_rng(1).permutation(25).reshape(5, 5).repeat(8, 0).repeat(8, 1) * step
    masks = np.stack([labels == 0, labels, labels * (labels < 4 * step)]).astype(np.uint16)
    tifffile.imwrite(image := tmp_path / "a.tif", pixels, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(mask := tmp_path / "mask.tif", masks, photometric="minisblack")
    whole = gputex.extract(image, "riu2", masks=mask, channel="all", workers=1)
    monkeypatch.setattr("gputex.pipeline.api.open_pool", partial(open_pool, in_this_process=True))
    monkeypatch.setattr(parts, "_OBJECT_ROW_BYTES", 2000)
    with mock.patch.object(parts, "cost_of", wraps=parts.cost_of) as costs:
        cut = gputex.extract(image, "riu2", masks=mask, channel="all")
    assert max(len(call.args[0].rows or ()) for call in costs.mock_calls) in range(1, 12)
    assert (cut.num_rows, cut.equals(whole)) == (2 * (1 + 24 + 3), True)


def test_a_range_is_chosen_under_a_small_pixel_limit(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4000, (256, 256), np.uint16)
    tifffile.imwrite(image := tmp_path / "a.tif", pixels, tile=(32, 32))
    table, report = collect(image, "glcm", tile=32, max_pixels=4096)
    assert (table.num_rows, report.failures) == (64, [])
    np.testing.assert_allclose(report.gray_ranges, [(4, 3995)], atol=5)


def test_files_of_three_slices_are_the_channels_of_a_volume(tmp_path):
    voxels = np.random.default_rng(0).integers(0, 256, (2, 3, 16, 16), np.uint8)
    for name, volume in zip("ab", voxels, strict=True):
        path = tmp_path / f"scan_{name}.tif"
        tifffile.imwrite(path, volume, photometric="rgb", planarconfig="separate")
    options = {"match": r"_(?P<channel>\w)\.", "volume": True, "axes": "ZYX"}
    table = gputex.extract(tmp_path, "firstorder", **options)
    np.testing.assert_allclose(table["firstorder_mean"], voxels.mean((1, 2, 3)))


def test_a_wide_table_does_not_lose_channels_unasked(tmp_path):
    """A stack's pages were once taken for channels, so unchanged files can now give fewer."""
    pages = np.random.default_rng(0).integers(0, 256, (5, 16, 16), np.uint8)
    tifffile.imwrite(image := tmp_path / "a.tif", pages, photometric="minisblack", metadata=None)
    run = partial(extract_to, output := tmp_path / "t.parquet", image, "riu2", wide=True)
    run()
    with open_store(Path(f"{output}.resume")) as store:
        store.set_notes(channels=list(range(5)))
    with pytest.raises(FileExistsError, match="axes='CYX'"):
        run()
    assert run(axes="CYX", overwrite=True).rows == 1
