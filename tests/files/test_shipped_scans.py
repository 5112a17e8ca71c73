"""The scans that pydicom and nibabel install with their tests, beside ITK's reading of them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gputex.files.read import ImageError, Reading, open_image
from tests import needs

nibabel = needs.package("nibabel")
pydicom = needs.package("pydicom")
sitk = needs.package("SimpleITK")

UNFIT_MOSAICS = {"0.dcm", "1.dcm"}  # 7 tiles a side in 256 pixels, which nibabel refuses too


def has_picture(path):
    """Whether pydicom decodes a file, and it is no segmentation."""
    try:
        dataset = pydicom.dcmread(path, force=True)
        return dataset.pixel_array.size and dataset.get("Modality") != "SEG"
    except Exception:
        return False


def by_the_fields_library(path):
    """Return the values of a file that ITK is known to misread, or cannot read, or else None."""
    if path.name in ("resampled_anat_moved.nii", "example_nifti2.nii.gz"):  # NaN, and NIfTI-2
        return nibabel.load(path).get_fdata().T
    if path.name.startswith(("rtdose", "SC_rgb_rle_16", "SC_rgb_rle_32")):
        dataset = pydicom.dcmread(path)  # ITK ignores the dose's scale, and muddles deep colours
        return dataset.pixel_array * float(dataset.get("DoseGridScaling", 1))
    if path.parent.name.startswith("CR"):  # ITK inverts MONOCHROME1, though it is rescaled
        dataset = pydicom.dcmread(path)
        return pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
    return None


def outcome_of(path):
    try:
        with open_image(path, Reading(nodata="none")) as image:
            pages = [page.read_channels(range(page.channels)) for page in image]
            grid = image.grid
    except ImageError as error:
        if path.name in UNFIT_MOSAICS:
            return "refused" if "does not fit" in error.reason else "wrongly refused"
        is_wrong = has_picture(path) or (".nii" in path.name and ".dconn" not in path.name)
        return "wrongly refused" if is_wrong else "refused"
    ours = np.array([np.stack([each.values for each in page], -1) for page in pages]).ravel()
    if (wanted := by_the_fields_library(path)) is not None:
        return "explained" if np.allclose(ours, wanted.ravel(), 1e-6, 0, True) else "different"
    theirs = sitk.ReadImage(str(path), imageIO="" if ".nii" in path.name else "GDCMImageIO")
    is_equal = np.allclose(ours, sitk.GetArrayViewFromImage(theirs).ravel(), 1e-12, 0)
    if grid:
        last = np.subtract(grid.shape, 1)
        index = [*last[::-1].tolist(), 0][: theirs.GetDimension()]
        corner = theirs.TransformIndexToPhysicalPoint(index)[:3]
        is_equal &= np.allclose(grid.origin + last @ grid.steps, corner, atol=0.01)
    return "equal" if is_equal else "different"


@pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom's, of the malformed files
def test_none_is_read_differently():
    folders = [Path(pydicom.__file__).parent / "data", Path(nibabel.__file__).parent / "tests/data"]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    endings = (".dcm", ".nii", ".nii.gz")
    outcomes = {f: outcome_of(f) for f in files if f.name.endswith(endings) or not f.suffix}
    sound = ("equal", "refused", "explained")
    assert {path.name: found for path, found in outcomes.items() if found not in sound} == {}
    assert Counter(outcomes.values())["equal"] > 80
