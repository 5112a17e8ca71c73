"""Medical files as images: their voxels, their place in space, and their faults."""

import bz2
import gzip
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gputex.files.read import ImageError, Reading, open_image, slices
from gputex.files.read.labels import placed_in
from gputex.files.stamps import size_and_stamp
from tests import bare, needs
from tests.scans import (
    ORIGIN,
    SPACING,
    noise,
    scan,
    two_objects,
    voxels,
    write_scan,
    write_series,
    write_slice,
)

nrrd = needs.package("nrrd")
sitk = needs.package("SimpleITK")

FORMS = [(end, False) for end in ("nii", "hdr", "nrrd", "nhdr", "mha", "mhd")]
FORMS += [(end, True) for end in ("nii.gz", "nrrd", "mha", "mhd")]
each_form = pytest.mark.parametrize(("ending", "packed"), FORMS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_form
def test_each_format_gives_its_voxels_and_their_place(ending, packed):
    write_scan(f"a.{ending}", noise(), packed)
    assert (found := voxels(f"a.{ending}")).dtype == np.int16
    assert (found == noise()).all()
    with open_image(f"a.{ending}") as image:
        assert image.axes == {"Z": 8, "Y": 14, "X": 16}
        assert image.grid.spacing[::-1] == pytest.approx(SPACING)
        assert image.grid.origin == pytest.approx(ORIGIN)
        assert (image[3].read(None, slice(2, 5), slice(1, 9)).values == noise()[3, 2:5, 1:9]).all()


@each_form
def test_a_truncated_file_is_refused(ending, packed):
    write_scan(f"a.{ending}", noise(), packed)
    largest = max(Path().iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-600])
    with pytest.raises(ImageError, match="truncated"):
        voxels(f"a.{ending}")


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "mha"])
def test_times_channels_single_slices_and_nan(ending):
    times = noise((3, 4, 5, 6)).astype(np.float32)
    times[1, 2, 3, 4] = np.nan
    write_scan(f"t.{ending}", times)
    np.testing.assert_array_equal(voxels(f"t.{ending}").reshape(times.shape), times)
    with open_image(f"t.{ending}", Reading("CZYX")) as image:
        assert image.axes == {"Z": 4, "C": 3, "Y": 5, "X": 6}
        assert (image[1].read(2).values == times[2, 1]).all()
    for dtype, kind in ((np.uint8, "rgb"), (np.int16, "bands")):
        colours = noise((4, 5, 6, 3)).astype(dtype)
        write_scan(f"c.{ending}", sitk.GetImageFromArray(colours, isVector=True))
        with open_image(f"c.{ending}") as image:
            assert image[2].kind == kind
            assert (image[2].read(1).values == colours[2, ..., 1]).all()
    write_scan(f"f.{ending}", noise((5, 6)))
    assert (voxels(f"f.{ending}") == noise((1, 5, 6))).all()


def test_nifti_is_rescaled_and_is_not_taken_for_its_namesake():
    write_scan("a.nii", noise())
    data = bytearray(Path("a.nii").read_bytes())
    struct.pack_into("<2f", data, 112, 0.5, -3)
    Path("a.nii.gz").write_bytes(gzip.compress(data))
    write_scan("a.nii", noise(seed=1))
    assert (voxels("a.nii.gz") == noise() / 2 - 3).all()


def test_slices_go_by_position_each_with_its_own_rescale():
    paths = write_series("s", noise())
    write_slice(paths[2], noise()[2], 2, rescale=(0.5, -1000))
    write_slice(paths[5], noise()[5], 5, rescale=(2, 40_000))
    wanted = noise().astype(float)
    wanted[2], wanted[5] = wanted[2] / 2 - 1000, wanted[5] * 2 + 40_000
    names = sorted(map(str, paths))
    assert (voxels(names[0], names) == wanted).all()


def test_a_dicom_file_of_several_frames_is_a_volume():
    write_scan("a.dcm", scan(wanted := abs(noise()).astype(np.uint16), (1, 1, 1)))
    assert (voxels("a.dcm") == wanted).all()
    with open_image("a.dcm") as image:
        assert image.grid.origin == pytest.approx(ORIGIN)


def stacks_of(*paths):
    from gputex.files.read.dicom import slices_to_join

    return slices.group(each for path in paths for each in slices_to_join(str(path)))


def test_series_and_scouts_are_stacked_apart_and_echoes_together():
    first, second = write_series("s", noise()), write_series("s", noise(), series=2)
    write_slice("s/scout", noise()[0], more={(0x20, 0x37): ("DS", "0\\1\\0\\0\\0\\-1")})
    short, long = (
        write_series(f"e{k}", noise(), series=3, more={(0x18, 0x86): ("IS", k)}) for k in "12"
    )
    stacks = [list(map(str, each)) for each in (first, ["s/scout"], second, short + long)]
    assert stacks_of(*(path for stack in stacks for path in stack)) == stacks


def test_passes_that_overlap_in_part_are_images_of_their_own():
    stacks = [[f"{k}_{z}" for z in range(4)] for k in (1, 2)]
    for k, stack in enumerate(stacks):
        for z, name in enumerate(stack):
            write_slice(name, noise()[z], z + 2 * k, more={(0x20, 0x12): ("IS", str(k))})
    assert stacks_of(*stacks[0], *stacks[1]) == stacks


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
@pytest.mark.parametrize(
    "flips", [(False, False, False), (True, False, True), (False, True, False)]
)
def test_a_mask_is_placed_by_its_position_in_an_oblique_scan(order, flips):
    image, mask = scan(noise()), scan(two_objects())
    for each in (image, mask):
        each.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.3, -0.2, 0.5).GetMatrix())
    write_scan("a.nrrd", image)
    write_scan("m.nii.gz", sitk.Flip(sitk.PermuteAxes(mask[1:, 1:13, 1:], order), flips))
    with open_image("a.nrrd") as image, open_image("m.nii.gz") as masks:
        assert (np.array([p.labels() for p in placed_in(image, masks)]) == two_objects()).all()


def test_without_the_extra_the_message_names_it(tmp_path):
    for ending in ("nii", "nrrd"):
        write_scan(f"in/a.{ending}", noise())
    write_series("in/series", noise())
    command = [sys.executable, "-m", "gputex", "extract", "in", "-o", "t.csv", "--workers", "1"]
    subprocess.run(command, env=bare.environment(tmp_path), capture_output=True)
    assert Path("t.csv.errors.csv").read_text().count("needs the extra medical") == 3


def test_the_libraries_are_loaded_only_for_a_medical_file():
    libraries = {"nibabel", "nrrd", "pydicom"}
    code = f"import sys, gputex.pipeline.api; sys.exit(bool({libraries} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@each_form
def test_a_header_is_not_decoded_as_a_file_name(ending, packed, monkeypatch):
    """On Windows that decoding refuses most binary bytes."""
    write_scan(f"a.{ending}", noise(), packed)
    strict = lambda name: name.decode() if isinstance(name, bytes) else os.fspath(name)  # noqa: E731
    monkeypatch.setattr(os, "fsdecode", strict)
    assert (voxels(f"a.{ending}") == noise()).all()


@pytest.mark.parametrize("ending", ["nii.gz", "hdr", "nrrd", "nhdr", "mha", "dcm"])
def test_a_name_may_have_any_letters(ending):
    write_scan(f"in/a.{ending}", wanted := abs(noise()).astype(np.uint16))
    Path("in").rename("größe 肺")
    assert (voxels(f"größe 肺/a.{ending}") == wanted).all()


@pytest.mark.parametrize("ending", ["nii", "nrrd", "mha"])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_components_of_a_mask_are_never_colours(ending, count):
    layers = np.stack([two_objects()] * count, -1)
    layers[..., -1] = 0
    write_scan(f"m.{ending}", sitk.GetImageFromArray(layers, isVector=True))
    with open_image(f"m.{ending}") as masks, pytest.raises(ImageError, match=f"{count} layers"):
        masks[3].labels()


NRRD = "NRRD0005\ntype: short\nendian: little\ndimension: 3\nsizes: 16 14 8\n"
META = "ObjectType = Image\nNDims = 3\nDimSize = 16 14 8\nElementType = MET_SHORT\n"
NAMES = "".join(f"s{z:02}.raw\n" for z in range(8))


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nhdr", f"{NRRD}encoding: raw\ndata file: LIST\n{NAMES}"),
        ("a.nhdr", f"{NRRD}data file: s%02d.raw 0 7 1\nencoding: raw\n"),
        ("a.mhd", f"{META}ElementDataFile = LIST\n{NAMES}"),
        ("a.mhd", f"{META}ElementDataFile = s%02d.raw 0 7 1\n"),
    ],
)
def test_a_header_may_name_a_file_for_each_slice_and_each_is_in_its_stamp(name, header):
    for z, pixels in enumerate(noise()):
        Path(f"s{z:02}.raw").write_bytes(pixels.tobytes())
    Path(name).write_text(header)
    assert (voxels(name) == noise()).all()
    before = size_and_stamp(name)
    Path("s07.raw").write_bytes(b"short")
    assert size_and_stamp(name)[1] != before[1]
    with pytest.raises(ImageError, match="truncated"):
        voxels(name)


@pytest.mark.parametrize(
    ("fields", "coded"),
    [
        ("encoding: bzip2", bz2.compress),
        ("encoding: GZIP", gzip.compress),
        ("encoding: raw\r\n# a comment\r\nname:=größe\r", lambda data: data + b"\n"),
        ("encoding: raw\nbyte skip: -1", lambda data: b"junk" + data),
        ("encoding: raw\nline skip: 1\nbyte skip: 2", lambda data: b"a line\n.." + data),
        ("encoding: text", lambda _: " ".join(map(str, noise().ravel())).encode()),
    ],
)
def test_the_encodings_of_nrrd(fields, coded):
    Path("a.nrrd").write_bytes(f"{NRRD}{fields}\n\n".encode() + coded(noise().tobytes()))
    assert (voxels("a.nrrd") == noise()).all()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("encoding: hex", "encoding hex"),
        ('encoding: raw\nspacings: 1 1 1\nunits: "ell" "ell" "ell"', "'ell', an unknown unit"),
        ("encoding: raw\nkinds: complex space space", "complex numbers"),
        ("encoding: raw\ndata file: gone.raw", "data file is missing"),
    ],
)
def test_what_is_not_read_of_nrrd_is_named(fields, words):
    Path("a.nrrd").write_bytes(f"{NRRD}{fields}\n\n".encode() + noise().tobytes())
    with pytest.raises(ImageError, match=words):
        voxels("a.nrrd")


@pytest.mark.parametrize("space", ["RAS", "left-anterior-superior", "LPS", "scanner-xyz"])
def test_the_spaces_of_nrrd_lie_where_itk_puts_them(space):
    steps = [[0, 0.8, 0.1], [-0.9, 0, 0], [0, -0.3, 2.4]]
    header = {"space": space, "space directions": steps, "space origin": [1, 2, 3]}
    nrrd.write("a.nrrd", noise().T, header | {"endian": "big"})
    wanted = sitk.ReadImage("a.nrrd")
    with open_image("a.nrrd") as image:
        corner = image.grid.origin + (7, 13, 15) @ image.grid.steps
        assert corner == pytest.approx(wanted.TransformIndexToPhysicalPoint((15, 13, 7)))


@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize(("kind", "axis"), [("list", "C"), ("time", "T"), ("RGB-color", "C")])
def test_a_nrrd_axis_is_what_its_kind_says_wherever_it_lies(position, kind, axis):
    values = abs(noise((3, 4, 5, 6))).astype(np.uint8)
    kinds, steps = ["space"] * 3, np.diag([1.0, 2, 3]).tolist()
    kinds.insert(position, kind)
    steps.insert(position, [np.nan] * 3)
    header = {"kinds": kinds, "space": "LPS", "space directions": steps, "space origin": [0] * 3}
    nrrd.write("a.nrrd", np.moveaxis(values.T, 3, position), header | {"space units": ["cm"] * 3})
    with open_image("a.nrrd") as image:
        assert image.axes == {axis: 3, "Z": 4, "Y": 5, "X": 6}
        assert (*image.pixel_size, image.slice_step) == (20_000, 10_000, 30_000)
        assert image[0].is_colour == (kind == "RGB-color")
        last = image[-1].read(2 if axis == "C" else None)
        assert (last.values == values[2, 3]).all()


def test_metaimage_is_scaled_and_has_its_unit():
    fields = "ElementSpacing = 1 2 3\nDistanceUnits = um\nElementToIntensityFunctionSlope = 0.5\n"
    fields += "ElementToIntensityFunctionOffset = -3\nElementDataFile = LOCAL\n"
    Path("a.mha").write_bytes((META + fields).encode() + noise().tobytes())
    assert (voxels("a.mha") == noise() / 2 - 3).all()
    with open_image("a.mha") as image:
        assert (*image.pixel_size, image.slice_step, image.grid) == (2, 1, 3, None)


@pytest.mark.parametrize("ndim", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_metaimage_of_any_type_lies_where_itk_puts_it(dtype, ndim):
    wanted = scan(values := noise((2, 3, 4, 5)[-ndim:]).astype(dtype))
    turn, known = np.eye(ndim), min(ndim, 3)
    turn[:known, :known] = np.linalg.qr(noise((known, known)))[0]
    wanted.SetDirection(turn.ravel())
    write_scan("a.mha", wanted, packed=ndim == 3)
    assert (found := voxels("a.mha")).dtype == dtype
    assert (found.ravel() == values.ravel()).all()
    with open_image("a.mha") as image:
        corner = image.grid.origin + (2 * (ndim > 2), 3, 4) @ image.grid.steps
    there = wanted.TransformIndexToPhysicalPoint((4, 3, 2, 0)[:ndim])
    assert corner[:known] == pytest.approx(there[:known])


@pytest.mark.parametrize(
    "fields", ["HeaderSize = -1", "HeaderSize = 4\r\nElementByteOrderMSB = True\r"]
)
def test_metaimage_skips_a_header_and_swaps_bytes_as_itk_does(fields):
    Path("a.mhd").write_bytes(f"{META}{fields}\nElementDataFile = a b.raw\n".encode())
    Path("a b.raw").write_bytes(b"junk" + noise().tobytes())
    assert (voxels("a.mhd") == sitk.GetArrayFromImage(sitk.ReadImage("a.mhd"))).all()
