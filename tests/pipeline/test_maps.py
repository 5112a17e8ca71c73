import shutil
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import Image

import gputex
from gputex.pipeline import maps
from gputex.pipeline.maps import write_map
from gputex.synthetic import textures

GLCM = "glcm:levels=8:range=tile:only=contrast+entropy"
SCALE, TIEPOINTS, MATRIX, KEYS, TEXT, NODATA = 33550, 33922, 34264, 34735, 34737, 42113


@pytest.fixture
def image():
    return textures(90)["gravel"][:70].astype(np.uint16) * 100 + 1


def mapped(folder, pixels, features=GLCM, tags=(), layout=(), **options):
    """The map of a TIFF, and the map's tags."""
    tifffile.imwrite(folder / "in.tif", pixels, extratags=tags, **dict(layout))
    write_map(folder / "in.tif", folder / "out.tif", features, **{"window": 9, **options})
    with tifffile.TiffFile(folder / "out.tif") as file:
        return file.asarray(), {tag.code: tag.value for tag in file.pages.first.tags}


@pytest.mark.parametrize(
    ("layout", "window", "step"),
    [({}, 9, 1), ({"tile": (16, 32)}, 8, 3), ({"compression": "zlib", "rowsperstrip": 7}, 31, 2)],
)
def test_small_chunks_give_the_array_map(tmp_path, image, monkeypatch, layout, window, step):
    monkeypatch.setattr(maps, "CHUNK_VALUES", 1)
    features, options = f"{GLCM},riu2", {"window": window, "step": step}
    found, tags = mapped(tmp_path, image, features, layout=layout, **options)
    assert (found.dtype, tags[322]) == (np.float32, 16)
    np.testing.assert_allclose(found, gputex.feature_map(image, features, **options), rtol=1e-6)
    bands = ElementTree.fromstring(tags[42112])
    assert [band.text for band in bands] == gputex.feature_names(features)


def test_one_band_of_one_channel(tmp_path, image, device):
    bands, feature = np.stack([image[::-1]] * 4 + [image], axis=2), "glcm:range=tile:only=contrast"
    layout = {"photometric": "minisblack", "planarconfig": "contig"}
    found, _ = mapped(tmp_path, bands, feature, layout=layout, channel=4, step=4, device=device)
    expected = gputex.feature_map(image, feature, window=9, step=4, device="cpu")
    np.testing.assert_allclose(found, expected[..., 0], rtol=1e-6)
    with pytest.raises(ValueError, match="`channel=`"):
        mapped(tmp_path, bands, layout=layout)


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u2", 0), ("i2", -9999), ("f4", np.nan), ("f8", np.finfo(float).min)]
)
def test_no_data_is_kept_and_nothing_else_looks_like_it(tmp_path, image, dtype, nodata):
    image[40:, 60:] = 500  # flat, so its contrast is truly 0
    known = np.ones(image.shape, bool)
    known[:20, :30] = False
    pixels = np.where(known, image.astype(dtype), np.array(nodata, dtype))
    found, tags = mapped(tmp_path, pixels, tags=[(NODATA, "s", 0, str(nodata))])
    written = float(tags[NODATA])
    np.testing.assert_equal(written, np.maximum(nodata, np.finfo("f4").min, dtype=float))
    np.testing.assert_equal(found[~known], written)
    assert not (found[known] == written).any()
    expected = gputex.feature_map(pixels, GLCM, window=9, mask=known)
    np.testing.assert_allclose(found[known], expected[known], rtol=1e-6, atol=1e-30)


def test_a_colour_pixel_is_missing_only_if_every_channel_is(tmp_path, image):
    colour = np.stack([image] * 3, axis=2)
    colour[5, 5], colour[30, 30] = (0, 0, 0), (1, 0, 0)
    found, _ = mapped(tmp_path, colour, tags=[(NODATA, "s", 0, "0")])
    assert np.argwhere(found[..., 0] == 0).tolist() == [[5, 5]]


# GDAL 3.10 puts the centre of the map's pixel (i, j) where it puts the image's (4 i, 4 j).
@pytest.mark.parametrize(
    ("raster_type", "given", "expected"),
    [
        (
            1,
            {SCALE: (10, 20, 0), TIEPOINTS: (0, 0, 0, 500, 900, 0)},
            {SCALE: (40, 80, 0), TIEPOINTS: (0, 0, 0, 485, 930, 0)},
        ),
        (
            2,
            {SCALE: (10, 20, 0), TIEPOINTS: (2, 1, 0, 520, 880, 0)},
            {SCALE: (40, 80, 0), TIEPOINTS: (0, 0, 0, 500, 900, 0)},
        ),
        (
            1,
            {MATRIX: (8, 6, 0, 500, 6, -8, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1)},
            {MATRIX: (32, 24, 0, 479, 24, -32, 0, 903, 0, 0, 0, 0, 0, 0, 0, 1)},
        ),
        (
            1,
            {TIEPOINTS: (0.5, 0.5, 0, 1, 2, 0, 8.5, 4.5, 0, 3, 4, 0)},
            {TIEPOINTS: (0.5, 0.5, 0, 1, 2, 0, 2.5, 1.5, 0, 3, 4, 0)},
        ),
    ],
)
def test_georeferencing_follows_the_step(tmp_path, image, raster_type, given, expected):
    keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, 1026, TEXT, 5, 0)
    tags = [(code, "d", len(value), value) for code, value in given.items()]
    tags += [(KEYS, "H", len(keys), keys), (TEXT, "s", 0, "Zoné|".encode())]
    for step, place in ((1, given), (4, expected)):
        _, found = mapped(tmp_path, image, tags=tags, step=step)
        assert {code: tuple(np.ravel(found[code])) for code in place} == place
        assert (found[KEYS], found[TEXT]) == (keys, "Zoné|")


def test_memory_does_not_grow_with_the_image(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "CHUNK_VALUES", 2**16)
    peaks = []
    for height in (256, 256, 2048):  # the first run also loads what it needs
        tifffile.imwrite(tmp_path / "in.tif", np.zeros((height, 512), np.uint8))
        tracemalloc.start()
        write_map(tmp_path / "in.tif", tmp_path / "out.tif", "gray:levels=2", threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_hopeless_jobs_are_refused_before_any_work(tmp_path, image, monkeypatch):
    monkeypatch.setattr(maps, "MapJob", None)
    with pytest.raises(ValueError, match="window of 71 is larger"):
        mapped(tmp_path, image, window=71)
    with pytest.raises(ValueError, match="has 2 pages"):
        mapped(tmp_path, np.stack([image] * 2))
    full = shutil.disk_usage(tmp_path)._replace(free=40_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(ValueError, match=r"would take.*free"):
        mapped(tmp_path, image)
    assert [path.name for path in tmp_path.iterdir()] == ["in.tif"]


def test_only_earlier_maps_are_replaced(tmp_path, image):
    source, other = tmp_path / "in.png", tmp_path / "other.tif"
    for path in (source, other):
        Image.fromarray(image).save(path)
    with pytest.raises(FileExistsError, match="`overwrite=True`"):
        write_map(source, other, GLCM)
    with pytest.raises(ValueError, match="is an input"):
        write_map(source, other, GLCM, contact_sheet=source, overwrite=True)
    write_map(source, other, GLCM, overwrite=True)
    write_map(source, other, GLCM, step=2)
    assert tifffile.imread(other).shape == (35, 45, 2)


@pytest.mark.parametrize("kind", ["alpha", "rgba", "png", "page", "msk"])
def test_alpha_and_masks_mean_no_data(tmp_path, image, kind):
    image, known = (image // 100).astype(np.uint8), np.tri(*image.shape, 40, bool)
    path, alpha = tmp_path / "in.tif", known * np.uint8(255)
    if kind == "alpha":
        tifffile.imwrite(path, np.dstack([image, alpha]), extrasamples=["unassalpha"])
    elif kind in ("rgba", "png"):
        Image.fromarray(np.dstack([image] * 3 + [alpha])).save(
            path, "PNG" if kind == "png" else None
        )
    elif kind == "msk":
        tifffile.imwrite(path, image)
        tifffile.imwrite(f"{path}.msk", alpha)
    else:
        with tifffile.TiffWriter(path) as file:
            for pixels, role in (
                (image, 0),
                (image[::2, ::2], 1),
                (known[::2, ::2], 5),
                (known, 4),
            ):
                style = {"photometric": "mask" if role & 4 else "minisblack", "metadata": None}
                file.write(pixels, subfiletype=role, tile=(16, 16), compression="zlib", **style)
    write_map(path, tmp_path / "out.tif", GLCM, window=9)
    expected = gputex.feature_map(image, GLCM, window=9, mask=known)
    expected[~known] = np.nan
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif"), expected, rtol=1e-6)


@pytest.mark.parametrize(("count", "output"), [(1, "map.tif"), (2, "maps")])
def test_paths_may_come_from_a_generator(tmp_path, count, output):
    for k in range(count):
        Image.fromarray(textures(32)["gravel"]).save(tmp_path / f"{k}.png")
    write_map(tmp_path.glob("*.png"), tmp_path / output, "riu2")
    assert sum(path.is_file() for path in tmp_path.rglob("*.tif")) == count
