"""NIfTI and Analyze files as nibabel writes and reads them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gputex.files.find import find_images
from gputex.files.read import ImageError, open_image
from gputex.files.read.labels import placed_in
from gputex.files.stamps import size_and_stamp
from tests import needs
from tests.scans import noise, two_objects, voxels

nibabel = needs.package("nibabel")
sitk = needs.package("SimpleITK")

AFFINE = np.array([[0.8, 0, 0, 10], [0, 0.9, 0, -20], [0, 0, 2.5, 5], [0, 0, 0, 1]])
MIRRORED = AFFINE @ [[-1, 0, 0, 15], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, values, sform=None, qform=None, dtype=None, **fields):
    image = nibabel.Nifti1Image(values.T, None, dtype=dtype)
    image.header.set_sform(sform, 0 if sform is None else 2)
    image.header.set_qform(qform, 0 if qform is None else 1)
    for field, value in fields.items():
        image.header[field] = value
    nibabel.save(image, name)


def labels_on(image, mask):
    with open_image(image) as image, open_image(mask) as masks:
        return np.array([page.labels() for page in placed_in(image, masks)])


def test_the_sform_counts_and_a_mask_that_follows_the_qform_is_refused():
    save("a.nii", noise(), AFFINE, MIRRORED)
    save("by_nibabel.nii", two_objects(), nibabel.load("a.nii").affine)
    save("same_header.nii", two_objects(), AFFINE, MIRRORED)
    save("turned.nii", two_objects().transpose(0, 2, 1), AFFINE[:, [1, 0, 2, 3]])
    for mask in ("by_nibabel.nii", "same_header.nii", "turned.nii"):
        assert (labels_on("a.nii", mask) == two_objects()).all()
    by_itk = sitk.GetImageFromArray(two_objects())
    by_itk.CopyInformation(sitk.ReadImage("a.nii"))
    sitk.WriteImage(by_itk, "by_itk.nrrd")
    with pytest.raises(ImageError, match="follows the image's qform"):
        labels_on("a.nii", "by_itk.nrrd")


@pytest.mark.parametrize(("code", "micrometres"), [(0, 1e3), (1, 1e6), (2 | 8, 1e3), (3, 1)])
def test_the_size_is_the_sforms_in_the_files_unit_and_not_a_stale_one(code, micrometres):
    save("a.nii", noise(), AFFINE, pixdim=[1, 7, 7, 7, 1, 1, 1, 1], xyzt_units=code)
    with open_image("a.nii") as image:
        sizes = np.divide([image.slice_step, *image.pixel_size], micrometres)
        assert sizes == pytest.approx([2.5, 0.9, 0.8])


def test_a_file_with_no_position_has_a_size_and_is_taken_as_stored():
    save("placed.nii", two_objects(), np.eye(4))
    save("bare.nii", two_objects(), pixdim=[1, 2, 3, 4, 1, 1, 1, 1])
    save("unsized.nii", two_objects(), pixdim=[0] * 8)
    assert (labels_on("placed.nii", "bare.nii") == two_objects()).all()
    assert (labels_on("bare.nii", "placed.nii") == two_objects()).all()
    with open_image("bare.nii") as bare, open_image("unsized.nii") as unsized:
        assert (bare.pixel_size, bare.slice_step, unsized.pixel_size) == ((3e3, 2e3), 4e3, None)


def test_an_sform_that_is_nearly_orthogonal_takes_a_mask_that_is():
    skewed, labels = AFFINE.copy(), np.eye(512, dtype=np.uint8)[None].repeat(2, 0)
    skewed[0, 1] = 2e-4
    save("a.nii", labels, skewed, skewed)
    for affine in (skewed, AFFINE):
        save("m.nii", labels, affine)
        assert (labels_on("a.nii", "m.nii") == labels).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
@pytest.mark.parametrize("most", [1, 2, 7, 100])
def test_a_mask_that_nibabel_scaled_has_its_labels(dtype, most):
    labels = np.random.default_rng(0).integers(0, most + 1, (4, 20, 20))
    save("m.nii.gz", labels.astype(float), AFFINE, dtype=dtype)
    assert nibabel.load("m.nii.gz").dataobj.slope != 1
    assert (labels_on("m.nii.gz", "m.nii.gz") == labels).all()
    np.testing.assert_allclose(voxels("m.nii.gz"), nibabel.load("m.nii.gz").get_fdata().T, 1e-6)


def test_scaled_probabilities_are_no_labels():
    save("m.nii", np.linspace(0, 1, 64).reshape(4, 4, 4), AFFINE, dtype=np.uint8)
    with pytest.raises(ImageError, match="fractions"):
        labels_on("m.nii", "m.nii")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "name", "is_placed"),
    [
        ("Nifti1Image", "a.nii.gz", True),
        ("Nifti2Image", "a.nii", True),
        ("Nifti1Pair", "a.hdr", True),
        ("Nifti2Pair", "A.IMG", True),
        ("Spm2AnalyzeImage", "a.img", True),
        ("AnalyzeImage", "a.hdr", False),
    ],
)
def test_every_version_and_order_of_bytes(kind, name, is_placed, order):
    kind = getattr(nibabel, kind)
    header = kind.header_class(endianness=order)
    header.set_data_dtype(np.int16)
    kind(noise().T, AFFINE, header).to_filename(name)
    assert (voxels(name) == noise()).all()
    with open_image(name) as image:
        assert (image.slice_step, *image.pixel_size) == pytest.approx((2500, 900, 800))
        assert image.grid.origin == pytest.approx([-10, 20, 5]) if is_placed else not image.grid


def test_a_pair_is_one_image_and_a_rasters_header_is_none():
    nibabel.Nifti1Pair(noise().T, AFFINE).to_filename("a.hdr")
    Path("envi.hdr").write_text("ENVI\nsamples = 4\n")
    Path("envi.img").write_bytes(bytes(16))
    left = Counter()
    assert [each.name for each in find_images(".", passed_over=left)] == ["a.hdr"]
    assert left == {"not images": 2, ".img": 1}
    for given, changed in (("a.hdr", "a.img"), ("a.img", "a.hdr")):
        before = size_and_stamp(given)[1]
        Path(changed).write_bytes(Path(changed).read_bytes() + b"\0")
        assert size_and_stamp(given)[1] != before


def test_declared_colours_are_colours_even_in_a_mask():
    colours = np.zeros((6, 5, 4), [(name, "u1") for name in "RGB"])
    colours["R"][1:3] = 255
    nibabel.Nifti1Image(colours, AFFINE).to_filename("a.nii")
    assert (labels_on("a.nii", "a.nii") == colours["R"].T.astype(int) << 16).all()


def test_axes_of_length_one_and_too_many_axes():
    save("a.nii", noise()[None, None], AFFINE)
    with open_image("a.nii") as image:
        assert image.axes == {"Z": 8, "Y": 14, "X": 16}
    save("a.nii", noise((2,) * 6), AFFINE)
    with pytest.raises(ImageError, match="has 6 axes"):
        open_image("a.nii")
    save("a.nii", noise().astype(np.complex64), AFFINE)
    with pytest.raises(ImageError, match="complex"):
        open_image("a.nii")
