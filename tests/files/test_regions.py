"""Reading named regions: RTSTRUCT, DICOM SEG, .seg.nrrd and GeoJSON."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from skimage import draw, measure

from gputex.files.read import ImageError, Reading, open_image
from gputex.files.read.labels import placed_in
from gputex.files.read.regions import open_regions, polygons, region_names
from gputex.files.read.regions.names import as_text, parse_names
from tests import regions
from tests.regions import feature, overlapping, rectangle, square, write_geojson, write_rtstruct
from tests.scans import SECRET, noise, scan, sitk, two_objects, write_scan, write_slice

WRITERS = {
    "rt.dcm": lambda name, _: write_rtstruct(name, regions.contours_of_overlapping()),
    "binary.dcm": partial(regions.write_seg, corner=(1, 1)),  # 195 bits a frame
    "deflated.dcm": partial(regions.write_seg, corner=(1, 1), syntax="1.2.840.10008.1.2.1.99"),
    "fractional": partial(regions.write_seg, kind="FRACTIONAL"),
    "layers.seg.nrrd": regions.write_segments,
    "old.seg.nrrd": partial(regions.write_segments, values=None),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan("a.nii", noise())


def voxels(mask, image="a.nii", wanted=(), **reading):
    with open_image(image, Reading(**reading)) as opened:
        pages = open_regions(str(mask), opened, wanted)
        return {k: np.array([p.inside(k) for p in pages]) for k in region_names(str(mask))}


def reason(*given, **reading):
    with pytest.raises(ImageError) as caught:
        voxels(*given, **reading)
    assert SECRET not in str(caught.value)
    return caught.value.reason


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_each_format_gives_its_regions_however_the_scan_is_stored(name, order):
    def stored(values):
        return sitk.Flip(sitk.PermuteAxes(scan(values), order), [True, False, True])

    WRITERS[name](name, overlapping())
    write_scan("b.nii", stored(noise()))
    assert region_names(name) == {1: "GTV", 2: "Lung, left"}
    for found, own in zip(voxels(name, "b.nii").values(), overlapping().values(), strict=True):
        np.testing.assert_array_equal(found, sitk.GetArrayFromImage(stored(own.astype("u1"))))


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_short_or_lies_elsewhere_is_refused(name):
    WRITERS[name](name, overlapping())
    write_scan("far.nii", scan(noise(), origin=(-10, 20, 505)))
    assert "outside the image" in reason(name, "far.nii")
    whole = Path(name).read_bytes()
    for share in (0.7, 0.8, 0.9, 0.97):
        Path(name).write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(ImageError), open_image("a.nii") as image:
            open_regions(name, image) or open_image(name)[0].labels()


@pytest.mark.parametrize("name", ["rt.dcm", "binary.dcm"])
def test_one_slice_takes_its_own_part(name):
    WRITERS[name](name, overlapping())
    write_slice("slice.dcm", noise()[3], z=3)
    assert (voxels(name, "slice.dcm")[1][0] == overlapping()["GTV"][3]).all()


def test_label_maps_keep_their_numbers():
    regions.write_seg("map.dcm", overlapping(), "LABELMAP")
    regions.write_segments("a.seg.nrrd", overlapping(), values=(7, 3), layers=(0, 0))
    tumour, organ = overlapping().values()
    for name, numbers in [("map.dcm", (1, 2)), ("a.seg.nrrd", (7, 3))]:
        found = voxels(name)
        np.testing.assert_array_equal([found[k] for k in numbers], [tumour & ~organ, organ])


def test_a_label_that_slicers_header_does_not_list_is_still_an_object():
    image = scan(two_objects())
    for field, value in {"Name": "GTV", "Layer": "0", "LabelValue": "3"}.items():
        image.SetMetaData(f"Segment0_{field}", value)
    write_scan("a.seg.nrrd", image)
    with open_image("a.nii") as opened:
        found = [page.labels() for page in open_regions("a.seg.nrrd", opened)]
    np.testing.assert_array_equal(found, two_objects())


@pytest.mark.parametrize("name", ["rt.dcm", "layers.seg.nrrd"])
def test_regions_shrink_with_their_scan(name):
    WRITERS[name](name, overlapping())
    rows, columns = ((np.arange(7) + 0.5) * 1.8 / side for side in (0.9, 0.8))
    wanted = overlapping()["GTV"][:, rows.astype(int)][..., columns.astype(int)]
    np.testing.assert_array_equal(voxels(name, mpp=1800)[1], wanted)


def test_ibsis_contours_give_the_voxels_of_its_mask(data):
    folder = data / "volumes"
    [found] = voxels(folder / "ct_rtstruct.dcm", folder / "ct_image.nii.gz").values()
    with (
        open_image(folder / "ct_image.nii.gz") as ct,
        open_image(folder / "ct_mask.nii.gz") as mask,
    ):
        np.testing.assert_array_equal(found, [page.labels() > 0 for page in placed_in(ct, mask)])


def test_contours_that_scikit_image_traces_give_back_their_mask_on_an_oblique_scan():
    inside = np.pad(np.random.default_rng(0).random((8, 12, 14)) < 0.6, [(0, 0), (1, 1), (1, 1)])
    image = scan(noise())
    image.SetDirection(sitk.VersorTransform((1, 2, 3), 0.5).GetMatrix())
    write_scan("oblique.nii", image)
    contours = [
        [(z, y, x) for y, x in ring]
        for z, plane in enumerate(inside)
        for ring in measure.find_contours(plane, 0.5)
    ]

    def place(*point):
        return image.TransformContinuousIndexToPhysicalPoint([*map(float, point[::-1])])

    write_rtstruct("rt.dcm", {"Läsion": contours, "Marker": [[(1, 1, 1)]]}, place, first=0)
    assert region_names("rt.dcm") == {1: "Läsion"}
    np.testing.assert_array_equal(voxels("rt.dcm", "oblique.nii")[1], inside)


def test_a_contour_through_centres_takes_them_in_and_one_that_comes_twice_is_no_hole():
    triangle = [(2, 1, 1), (2, 1, 9), (2, 9, 1)]
    write_rtstruct("rt.dcm", {"a": [triangle, triangle]})
    assert voxels("rt.dcm")[1].sum() == 45


@pytest.mark.parametrize(
    ("slices", "words"), [((1.5, 2.5), "between the image's slices"), ((1, 3, 5), "one slice in 2")]
)
def test_contours_of_another_scans_slices_are_refused(slices, words):
    write_rtstruct("rt.dcm", {"a": [rectangle(z, (2, 8), (2, 8)) for z in slices]})
    assert words in reason("rt.dcm")


def test_regions_are_chosen_by_name():
    regions.write_seg("seg.dcm", overlapping())
    assert [each.any() for each in voxels("seg.dcm", "a.nii", ["gtv"]).values()] == [True, False]
    assert reason("seg.dcm", "a.nii", ["CTV"]).endswith('among GTV, "Lung, left".')
    assert parse_names('GTV, "Lung, left"') == ("GTV", "Lung, left")
    assert parse_names(as_text(['a"b', "c,d"])) == ('a"b', "c,d")


def test_polygons_are_filled_as_scikit_image_does_in_any_window():
    rng = np.random.default_rng(0)
    for _ in range(50):
        ring = rng.uniform(-10, 50, (rng.integers(3, 12), 2))
        wanted = draw.polygon2mask((40, 40), ring - 0.5)
        rows, columns = (slice(*sorted(rng.integers(41, size=2))) for _ in "yx")
        found = polygons.filled(polygons.edges_of([ring]), rows, columns)
        np.testing.assert_array_equal(found, wanted[rows, columns])


def test_areas_that_touch_share_no_pixel_and_leave_none_out():
    halves = [[(0, 0), (9, 9), (0, 9)], [(0, 0), (9, 9), (9, 0)]]
    a, b = (polygons.filled(polygons.edges_of([np.array(h)]), *[slice(0, 9)] * 2) for h in halves)
    assert (a ^ b).all()


def write_pyramid():
    with tifffile.TiffWriter("slide.tif") as file:
        file.write(np.zeros((64, 96), "u1"), subifds=1, tile=(16, 16))
        file.write(np.zeros((16, 24), "u1"), subfiletype=1, tile=(16, 16))


@pytest.mark.parametrize(
    ("reading", "step"), [({}, 1), ({"level": 1}, 4), ({"mpp": 1, "pixel_size": 0.5}, 2)]
)
def test_qupaths_holes_and_parts_are_drawn_at_any_level(reading, step):
    write_pyramid()
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [3, 3]}}
    holed = feature("Tumor", [square(8, 4, 40), square(16, 12, 8)])
    parts = feature(None, [square(40, 32, 16)], [square(88, 56, 99)])
    parts["properties"]["classification"] = {"names": ["Stroma", "Positive"]}
    Path("a.geojson").write_text(json.dumps([holed, point, parts]), "utf-8-sig")
    wanted = np.zeros((2, 64, 96), bool)
    wanted[0, 4:44, 8:48] = wanted[1, 32:48, 40:56] = wanted[1, 56:, 88:] = True
    wanted[0, 12:20, 16:24] = False
    assert region_names("a.geojson") == {1: "Tumor", 3: "Stroma: Positive"}
    with open_image("slide.tif", Reading(**reading)) as slide:
        layers = open_regions("a.geojson", slide)[0].layers()
    np.testing.assert_array_equal(layers, wanted[:, ::step, ::step] * [[[1]], [[3]]])


def test_a_feature_lies_in_the_plane_that_it_names():
    first, third = feature("a", [square(1, 1, 4)]), feature("a", [square(1, 1, 4)], plane={"z": 2})
    write_geojson("a.geojson", [first, third])
    assert [each.sum((1, 2)).nonzero()[0].tolist() for each in voxels("a.geojson").values()] == [
        [0],
        [2],
    ]


def test_a_geotiff_takes_its_own_coordinates_and_names_any_others():
    keys = [1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32618]
    tags = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
    tifffile.imwrite("geo.tif", np.zeros((20, 30), "u1"), extratags=[*tags, (34735, "H", 12, keys)])
    field = [feature("wheat", [square(5e5 + 300, 4e6 - 210, 150)])]
    for crs in (None, "urn:ogc:def:crs:EPSG::32618"):
        write_geojson("a.geojson", field, crs)
        found = voxels("a.geojson", "geo.tif")[1][0]
        assert found.sum() == found[2:7, 10:15].sum() == 25
    assert "the image has no coordinates" in reason("a.geojson")
    write_geojson("a.geojson", field, "EPSG:32617")
    assert "is in EPSG:32617, but the image is in EPSG:32618" in reason("a.geojson", "geo.tif")
    for crs in (None, "urn:ogc:def:crs:OGC:1.3:CRS84"):
        write_geojson("a.geojson", [feature("wheat", [square(-75, 36, 0.1)])], crs)
        assert "EPSG:4326" in reason("a.geojson", "geo.tif")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"type": "Polygon", "coordinates": [[[90, 0], [99, 0], [99, 9]]]}', "misses the image"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [NaN, 0], [9, 9]]]}', "no number"),
        ('{"type": "FeatureCollection", "features": []}', "holds no region"),
        ('{"type": "FeatureCollection", "feat', "is truncated"),
        ('{"annotations": []}', "not GeoJSON"),
    ],
)
def test_faulty_geojson_is_explained(text, words):
    Path("a.geojson").write_text(text)
    assert words in reason("a.geojson")
