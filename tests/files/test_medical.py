"""Medical files as images: their voxels, their place in space, and their faults."""

import gzip
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gputex.files.read import ImageError, Reading, dicom, open_image
from gputex.files.read.labels import placed_in
from tests import needs
from tests.scans import (
    ORIGIN,
    SPACING,
    noise,
    scan,
    two_objects,
    write_scan,
    write_series,
    write_slice,
)

sitk = needs.package("SimpleITK")

FORMS = [(end, False) for end in ("nii", "nrrd", "nhdr", "mha", "mhd")]
FORMS += [(end, True) for end in ("nii.gz", "nrrd", "mha", "mhd")]
each_form = pytest.mark.parametrize(("ending", "packed"), FORMS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def voxels(path, series=()):
    with open_image(path, series=series) as image:
        return np.array([page.read().values for page in image])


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


def test_series_scouts_and_echoes_are_stacked_apart():
    first, second = write_series("s", noise()), write_series("s", noise(), series=2)
    write_slice("s/scout", noise()[0], more={(0x20, 0x37): ("DS", "0\\1\\0\\0\\0\\-1")})
    echoes = [
        write_series(f"e{k}", noise(), series=3, more={(0x18, 0x86): ("IS", k)}) for k in "12"
    ]
    stacks = [list(map(str, each)) for each in (first, ["s/scout"], second, *echoes)]
    assert dicom.group(dicom.slice_of(path) for stack in stacks for path in stack) == stacks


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


def test_without_the_extra_the_message_names_it(monkeypatch):
    write_scan("a.nii", noise())
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(ImageError, match=r'pip install "\.\[medical\]"'):
        open_image("a.nii")


def test_simpleitk_is_loaded_only_for_a_medical_file():
    code = "import sys, gputex.pipeline.api, gputex.files.read.dicom; "
    subprocess.run(
        [sys.executable, "-c", code + "sys.exit('SimpleITK' in sys.modules)"], check=True
    )
