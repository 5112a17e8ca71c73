"""What the TIFF files of microscopes, scanners and GDAL declare is honoured, or refused by name."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from gputex.files.read import ImageError, Reading, open_image, read_image
from tests import microscopes
from tests.samples import read_labels

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 4096, (2, 3, 4, 12, 20), np.uint16)
RGB = RNG.integers(0, 256, (64, 96, 3), np.uint8)
GREY = RGB[..., 0]
GDAL_METADATA, GDAL_NODATA = 42112, 42113


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def contents(image):
    """Every plane, as (pages, channels, H, W)."""
    return np.array([[each.values for each in page.read_channels(page.bands)] for page in image])


def size_of(path, **reading):
    with open_image(path, Reading(**reading)) as image:
        return image.pixel_size_of(0)


def test_each_ome_image_has_its_own_pixel_size_and_names(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        for side, unit, name in [(0.25, "µm", "a"), (1000, "nm", "b")]:
            size = {f"PhysicalSize{a}{b}": v for a in "XY" for b, v in [("", side), ("Unit", unit)]}
            file.write(GREY, metadata={**size, "Channel": {"Name": name}})
        file.write(GREY)
    with open_image(path, Reading(mpp=1)) as image:
        assert [image.pixel_size_of(k) for k in range(3)] == [(0.25, 0.25), (1, 1), None]
        assert [(image[k].shape, *image[k].channel_names) for k in (0, 1)] == [
            ((16, 24), "a"),
            ((64, 96), "b"),
        ]
        with pytest.raises(ImageError, match="`pixel_size=`"):
            image[2]
    with open_image(path, Reading(mpp=1, pixel_size=0.5)) as image:
        assert [page.shape for page in image] == [(16, 24), (64, 96), (32, 48)]


def test_an_ome_image_with_no_planes_lends_no_metadata(path):
    tifffile.imwrite(path, GREY, ome=True, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2})
    empty = (
        '<Image ID="Image:9"><Pixels DimensionOrder="XYCZT" SizeX="1" SizeY="1" SizeC="1" SizeZ="1"'
        ' SizeT="1" PhysicalSizeX="9" PhysicalSizeY="9"><MetadataOnly/></Pixels></Image><Image '
    )
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("<Image ", empty))
    assert size_of(path) == (2, 2)


def test_each_plain_page_has_its_own_pixel_size(path):
    with tifffile.TiffWriter(path) as file:
        for dots in (10_000, 20_000):
            file.write(GREY, resolution=(dots, dots), resolutionunit="CENTIMETER", metadata=None)
    with open_image(path) as image:
        assert [image.pixel_size_of(k) for k in (0, 1)] == [(1, 1), (0.5, 0.5)]


@pytest.mark.parametrize(
    ("name", "tile", "is_kept"),
    [
        *((name, None, True) for name in ("T1 map", "map", "GFP label", "overview")),
        ("T1 map", (16, 16), True),
        ("overview", (16, 16), False),
        ("a.vsi - macro image", None, False),
        ("a.svs [label image]", None, False),
    ],
)
def test_only_a_slides_extras_are_dropped(path, name, tile, is_kept):
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(GREY, tile=tile, metadata={"Name": "scan"})
        file.write(GREY[:20, :20], metadata={"Name": name})
    with open_image(path) as image:
        assert len(image) == 1 + is_kept


@pytest.mark.parametrize("names", [None, ["DAPI", "GFP", "RFP"]])
@pytest.mark.parametrize("how", [{}, {"uuids": False}, {"companion": "a.companion.ome"}])
def test_a_channel_in_a_file_of_its_own_keeps_its_name_and_axes(tmp_path, names, how):
    for c, path in enumerate(microscopes.write_ome_files(tmp_path, STACK, names, **how)):
        with open_image(path) as image:
            assert image.axes == {"T": 2, "Z": 4, "Y": 12, "X": 20}
            assert (image.pixel_size, image.slice_step) == ((0.5, 0.5), 2)
            assert image[5].channel_names == [names[c] if names else f"ch{c}"]
            assert_array_equal(contents(image), STACK[:, c].reshape(8, 1, 12, 20))


def test_files_that_differ_only_in_name_and_pixels_keep_their_own_channels(tmp_path):
    paths = microscopes.write_ome_files(tmp_path, STACK[:1, :, :1], "abc", uuids=False)
    for name, path in zip("abc", paths, strict=True):
        with open_image(path) as image:
            assert image[0].channel_names == [name]


def test_a_time_in_a_renamed_file_of_its_own_is_a_volume(tmp_path):
    path = microscopes.write_ome_files(tmp_path, STACK, split="T")[1].rename(tmp_path / "b.tif")
    with open_image(path) as image:
        assert (image.page_axes, image[3].t, image[3].z) == ({"Z": 4}, 1, 3)
        assert_array_equal(contents(image), STACK[1].swapaxes(0, 1))


def test_pages_whose_ome_metadata_is_lost_are_refused_until_named(tmp_path):
    path, _ = microscopes.write_ome_files(tmp_path, STACK[:, :, :1], split="T", companion="a.ome")
    (tmp_path / "a.ome").unlink()
    with pytest.raises(ImageError, match=r"OME metadata.*`axes='CYX'`"):
        open_image(path)
    assert_array_equal(read_image(path, 2, Reading("CYX")), STACK[0, 2, 0])


def test_a_missing_plane_shifts_no_channel(tmp_path):
    [path] = microscopes.write_ome_files(tmp_path, STACK[:1], split="T")
    xml = tifffile.tiffcomment(path)
    start = xml.index('<TiffData FirstT="0" FirstC="0" FirstZ="1"')
    tifffile.tiffcomment(path, xml[:start] + xml[xml.index("<TiffData", start + 1) :])
    with open_image(path) as image:
        assert_array_equal(image[1].read(1).values, STACK[0, 1, 1])
        with pytest.raises(ImageError, match="lacks a channel"):
            image[1].read(0)


@pytest.mark.parametrize(
    ("style", "old", "new", "cause"),
    [
        ({"ome": True}, 'SizeT="2"', 'SizeT="1000000000"', "claims 12,000,000,000"),
        ({"ome": True}, 'PlaneCount="24"', 'PlaneCount="1000000000"', "claims 1,000,000,000"),
        ({"imagej": True, "compression": "zlib"}, "frames=2", "frames=1000000000", "truncated"),
    ],
)
def test_a_claim_of_pages_is_refused_at_once(path, style, old, new, cause):
    tifffile.imwrite(path, STACK, metadata={"axes": "TZCYX"}, photometric="minisblack", **style)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(old, new))
    with pytest.raises(ImageError, match=cause):
        open_image(path)


@pytest.mark.parametrize(("channels", "compression"), [(1, None), (4, "zlib"), (3, None)])
def test_lsm_has_times_depths_and_channels(path, channels, compression):
    array = STACK[:, :, :channels]
    microscopes.write_lsm(path, array, compression)
    with open_image(path) as image:
        assert (image.page_axes, image[4].t, image[4].z) == ({"T": 2, "Z": 3}, 1, 1)
        assert (*image.pixel_size, image.slice_step) == pytest.approx((0.5, 0.25, 2))
        assert not image[0].is_colour
        assert_array_equal(contents(image), array.reshape(6, channels, 12, 20))


NEW = {"SI.hChannels.channelSave": "[1;2]", "SI.hStackManager.framesPerSlice": 4}


@pytest.mark.parametrize(
    ("settings", "axes"),
    [
        (NEW, {"Z": 3, "T": 4}),
        (NEW | {"SI.hStackManager.framesPerSlice": "Inf"}, {"T": 12}),
        (NEW | {"SI.hStackManager.framesPerSlice": 100}, {"P": 12}),
        (NEW | {"SI.hFastZ.enable": "true"}, {"P": 12}),
        ({"scanimage.SI5.channelsSave": "[1;2]"}, {"P": 12}),
        ({"state.acq.numberOfChannelsSave": 2}, {"P": 12}),
    ],
)
def test_scanimage_channels_are_channels(path, settings, axes):
    microscopes.write_scanimage(path, STACK.reshape(24, 12, 20), settings)
    with open_image(path) as image:
        assert image.page_axes == axes
        assert_array_equal(contents(image), STACK.reshape(12, 2, 12, 20))
    if "P" in axes:
        with pytest.raises(ImageError, match="`axes='ZCYX'`"):
            open_image(path, Reading(volume=True))
        with open_image(path, Reading("ZCYX", volume=True)) as image:
            assert image.page_axes == {"Z": 12}


@pytest.mark.parametrize(
    ("mpp", "side"),
    [("0,5000", 0.5), ("1,5", 1.5), ("2.5e-1", 0.25), ("0", None), ("nan", None), ("?", None)],
)
def test_an_aperio_pixel_size_is_read_in_any_country(path, mpp, side):
    microscopes.write_svs(path, RGB, mpp)
    assert size_of(path) == (side and (side, side))


def test_philips_has_a_pixel_size_and_no_data_where_it_did_not_scan(path):
    microscopes.write_philips(path, RGB)
    with open_image(path) as image:
        assert image.pixel_size == pytest.approx((0.243, 0.244))
        assert image.levels == [(64, 96), (32, 48)]
        values, valid, _ = image[0].read(0, slice(8, None))
    assert_array_equal(np.argwhere(~valid), np.argwhere(np.ones((8, 16))) + np.array([0, 16]))
    assert_array_equal(values[valid], GREY[8:][valid])


def test_leicas_picture_of_the_glass_is_no_page(path):
    microscopes.write_leica(path, RGB)
    assert_array_equal(read_image(path, 0), GREY)
    assert size_of(path) == (0.5, 0.5)


def imagej(resolution, **metadata):
    return {"imagej": True, "resolution": resolution, "metadata": metadata}


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (50_800, 101_600), "resolutionunit": "INCH"}, (0.25, 0.5)),
        ({"resolution": (2, 4), "resolutionunit": "MICROMETER"}, (0.25, 0.5)),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({"resolution": (0, 0), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (5000, 5000), "resolutionunit": "NONE"}, None),
        ({"resolution": (2, 4), "resolutionunit": 5, "extratags": [(274, "H", 1, 6)]}, (0.5, 0.25)),
        (imagej((2, 4), unit="\\u00B5m", yunit="mm"), (250, 0.5)),
        (imagej((72, 72), unit="inch"), None),
        (imagej((50_800, 50_800), unit="inch"), (0.5, 0.5)),
        (imagej((2, 4), unit="pixel"), None),
        ({"ome": True, "metadata": {"PhysicalSizeX": "1e999", "PhysicalSizeY": 1}}, None),
    ],
)
def test_pixel_sizes(path, options, size):
    tifffile.imwrite(path, GREY, **options)
    assert size_of(path) == pytest.approx(size)
    assert size_of(path, pixel_size=7) == pytest.approx(size or (7, 7))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([f"c:{c}/2 z:{z}/3 - a.czi" for z in (1, 2, 3) for c in (1, 2)], []),
        ([f"{name} {z}" for z in (1, 2, 3) for name in "ab"], []),
        (["c:1/2 - a.czi", "c:2/2 - a.czi"], []),
        (["a_w1.TIF", "a_w2.TIF"], []),
        (["DAPI\nexposure=5", "GFP"] * 3, ["DAPI", "GFP"]),
        (["DAPI", "GFP", "", "", "", ""], ["DAPI", "GFP"]),
    ],
)
def test_slice_labels_name_channels_only_if_they_say_nothing_of_the_slice(path, labels, names):
    tifffile.imwrite(
        path, STACK[0, :, :2], imagej=True, metadata={"axes": "ZCYX", "Labels": labels}
    )
    with open_image(path) as image:
        assert [*image[2].channel_names] == names


def test_an_imagej_calibration_is_applied_or_refused(path):
    signed = STACK[0].astype(np.int16) - 1000
    about = {"axes": "ZCYX", "cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(path, signed.view("u2") + np.uint16(32768), imagej=True, metadata=about)
    with open_image(path) as image:
        assert_array_equal(contents(image), signed, strict=True)
    tifffile.imwrite(path, STACK[0], imagej=True, metadata=about | {"cf": 7})
    with pytest.raises(ImageError, match="ImageJ calibration"), open_image(path) as image:
        image[0]


def gdal(**roles):
    items = "".join(
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{text}</Item>'
        for role, texts in roles.items()
        for band, text in enumerate(texts)
        if text
    )
    return [(GDAL_METADATA, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)]


def test_gdal_names_its_bands_at_every_level(path):
    bands, layout = STACK[0, 0], {"photometric": "minisblack", "planarconfig": "separate"}
    with tifffile.TiffWriter(path) as file:
        tags = gdal(description=["B2", "", "B8", "a &amp;amp; b"])
        file.write(bands, extratags=tags, metadata=None, **layout)
        file.write(bands[:, ::2, ::2], subfiletype=1, metadata=None, **layout)
    assert_array_equal(read_image(path, "B8"), bands[2])
    assert_array_equal(read_image(path, "b8", Reading(level=1)), bands[2, ::2, ::2])
    with pytest.raises(ImageError, match="'B2', 'ch1', 'B8', 'a & b'"):
        read_image(path, "B9")


def test_gdals_scale_and_offset_are_applied_to_values_but_not_to_labels_or_no_data(path):
    tags = [*gdal(scale=["0.0001"], offset=["-0.1"]), (GDAL_NODATA, "s", 0, "7", True)]
    tifffile.imwrite(path, GREY, extratags=tags)
    for _ in range(2):  # the second is read by the first one's header
        with open_image(path) as image:
            values, valid, _ = image[0].read()
        assert_allclose(values, (GREY * 1e-4 - 0.1).astype("f4"), strict=True)
        assert_array_equal(valid, GREY != 7)
    assert_array_equal(read_labels(path), np.where(GREY == 7, 0, GREY))


def test_a_name_that_several_channels_have_is_refused_and_the_others_serve(path):
    names = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3", "DAPI", "488"]}}
    tifffile.imwrite(path, STACK[0, 0], ome=True, metadata=names, photometric="minisblack")
    assert_array_equal(read_image(path, "cd3"), STACK[0, 0, 1])
    assert_array_equal(read_image(path, 488), STACK[0, 0, 3])
    with pytest.raises(ImageError, match=r"several channels named 'DAPI'.*\(0, 2\)"):
        read_image(path, "DAPI")


@pytest.mark.parametrize(
    "names", ["abc", ["TL"] * 3, ["Red", "Green", "Blue"], ["Blue", "Green", "Red"]]
)
def test_three_planes_give_the_grey_and_the_stains_of_their_colours(path, tmp_path, names):
    planes = np.moveaxis(RGB, 2, 0)[:: -1 if names[0] == "Blue" else 1]
    about = {"axes": "CYX", "Channel": {"Name": [*names]}}
    tifffile.imwrite(path, planes, ome=True, metadata=about, photometric="minisblack")
    tifffile.imwrite(tmp_path / "rgb.tif", RGB)
    for channel in ("grey", "eosin"):
        assert_array_equal(read_image(path, channel), read_image(tmp_path / "rgb.tif", channel))
    with open_image(path) as image:
        assert image[0].is_colour == (names[0] in ("TL", "Red"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"photometric": "cielab"}, "CIELAB"),
        ({"tile": (16, 16), "description": "OverlapsXY= 64 64 32 32;"}, "overlap"),
    ],
)
def test_what_is_not_honoured_is_named(path, options, cause):
    tifffile.imwrite(path, RGB, **options)
    with pytest.raises(ImageError, match=cause):
        read_image(path)
