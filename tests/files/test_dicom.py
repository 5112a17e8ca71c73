"""DICOM: what stored values stand for, and how frames and files become volumes."""

import gzip
import logging
from pathlib import Path

import numpy as np
import pytest

from gputex.files.read import ImageError, Reading, open_image
from tests import needs
from tests.scans import ORIGIN, SECRET, noise, voxels, write_slice

imagecodecs = needs.package("imagecodecs")
nibabel = needs.package("nibabel")
pydicom = needs.package("pydicom")

STORED = np.arange(-6, 14, dtype=np.int16).reshape(4, 5)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def save(name, stored, z=0, **fields):
    """A CT slice, or several frames, with these fields changed. None removes one."""
    write_slice(name, stored if stored.ndim == 2 else stored[0], z)
    dataset = pydicom.dcmread(name)
    dataset.PixelData = stored.tobytes()
    if stored.ndim == 3:
        dataset.NumberOfFrames = len(stored)
    for keyword, value in fields.items():
        if value is None:
            dataset.pop(keyword, None)
        elif isinstance(value, tuple):
            dataset.add_new(keyword, *value)
        elif keyword == "TransferSyntaxUID":
            dataset.file_meta.TransferSyntaxUID = value
        else:
            setattr(dataset, keyword, value)
    dataset.save_as(name)
    return name


def frame(z, slope=1, time=1, echo=5.0, cosines=(1, 0, 0, 0, 1, 0)):
    return item(
        PlanePositionSequence=[item(ImagePositionPatient=[1, 2, 3 * z])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[*cosines])],
        PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-1)],
        FrameContentSequence=[item(TemporalPositionIndex=time)],
        MREchoSequence=[item(EffectiveEchoTime=echo)],
    )


def save_enhanced(name, stored, frames, **fields):
    shared = [item(PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.25])])]
    groups = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": frames}
    return save(name, stored, ImagePositionPatient=None, PixelSpacing=None, **groups, **fields)


def pixels_of(name, **reading):
    with open_image(name, Reading(**reading)) as image:
        return image[0].read()


def real_world(first, last, unit="ms", **fields):
    mapping = item(MeasurementUnitsCodeSequence=[item(CodeValue=unit)], **fields)
    mapping.add_new("RealWorldValueFirstValueMapped", "SS", first)
    mapping.add_new("RealWorldValueLastValueMapped", "SS", last)
    return mapping


@pytest.mark.parametrize("seed", range(3))
def test_frames_in_any_order_go_by_time_echo_and_position_each_with_its_rescale(seed):
    stored, slopes = noise((2, 2, 3, 4, 5)), 1 + np.arange(12).reshape(2, 2, 3) / 4
    places = [*map(tuple, np.random.default_rng(seed).permutation([*np.ndindex(2, 2, 3)]).tolist())]
    frames = [frame(z, slopes[t, e, z], t + 1, 5.0 * e) for t, e, z in places]
    save_enhanced("a.dcm", np.array([stored[place] for place in places]), frames)
    assert (voxels("a.dcm").ravel() == (stored * slopes[..., None, None] - 1).ravel()).all()
    with open_image("a.dcm") as image:
        assert image.axes == {"T": 4, "Z": 3, "Y": 4, "X": 5}
        assert (image[7].t, image[7].z, image.grid.flaw) == (2, 1, None)
        assert (*image.grid.origin, *image.grid.spacing) == (1, 2, 0, 3, 0.5, 0.25)
    with open_image("a.dcm", Reading("CZYX")) as image:
        assert image.axes == {"Z": 3, "C": 4, "Y": 4, "X": 5}
        assert (image[1].read(2).values == stored[1, 0, 1] * slopes[1, 0, 1] - 1).all()


def test_frames_that_form_no_volume_say_why():
    side = (0, 1, 0, 0, 0, -1)
    flaws = {
        "the one after frame 2 is 6 mm": [frame(0), frame(1), frame(3), frame(4)],
        "several angles": [frame(0), frame(1), frame(0, cosines=side), frame(1)],
        "two slices at one position": [frame(0), frame(1), frame(2), frame(0, time=2)],
    }
    for words, frames in flaws.items():
        with open_image(save_enhanced("a.dcm", noise((4, 4, 5)), frames)) as image:
            assert (len(image), words in image.grid.flaw) == (4, True)


def test_the_files_of_a_concatenation_are_one_volume():
    fields = {"ConcatenationUID": "1.2.9", "InConcatenationTotalNumber": 2}
    for k, name in enumerate("ab"):
        save_enhanced(name, noise()[k : 4 + k : 2], [frame(k), frame(k + 2)], **fields)
    assert (voxels("a", ["a", "b"]) == noise()[:4] - 1).all()
    with pytest.raises(ImageError, match="1 of the 2 files"):
        open_image("a")


@pytest.mark.parametrize(
    "keyword",
    [
        *("TemporalPositionIdentifier", "EchoNumbers", "EchoTime", "DiffusionBValue"),
        *("AcquisitionNumber", "TriggerTime", "FrameReferenceTime", "InstanceNumber"),
    ],
)
def test_a_series_that_repeats_its_positions_has_a_volume_for_each_visit(keyword):
    stored, names = noise((3, 2, 4, 5)), []
    for t, z in np.random.default_rng(0).permutation([*np.ndindex(3, 2)]).tolist():
        names.append(save(f"{t}{z}", stored[t, z], z, **{keyword: 9 + t}))
    assert (voxels(names[0], names).ravel() == stored.ravel()).all()
    with open_image(names[0], series=names) as image:
        assert (image.page_axes, image.grid.flaw) == ({"T": 3, "Z": 2}, None)
    copies = [save(f"copy{z}", stored[0, z], z, **{keyword: 9}) for z in range(2)]
    for unsound in (names[1:], names + copies):
        with open_image(names[1], series=unsound) as image:
            assert "two slices at one position" in image.grid.flaw


def test_frames_with_one_position_are_a_film_a_dose_grid_or_evenly_spaced():
    with open_image(save("a.dcm", noise(), FrameIncrementPointer=0x00181063)) as image:
        assert image.page_axes == {"T": 8}
    save("a.dcm", noise(), SpacingBetweenSlices=-2)
    assert (voxels("a.dcm") == noise()[::-1]).all()
    save("a.dcm", noise(), GridFrameOffsetVector=[*range(0, 24, 3)], DoseGridScaling=0.5)
    assert (voxels("a.dcm") == noise() / 2).all()
    with open_image("a.dcm") as image:
        assert (*image.grid.origin, image.slice_step) == (*ORIGIN, 3000)
    with open_image(save("a.dcm", noise())) as image:
        assert (image.pixel_size, image.slice_step) == ((900, 800), None)


@pytest.mark.parametrize(
    ("fields", "counted"),
    [
        ({"PixelPaddingValue": ("SS", -2)}, STORED != -2),
        ({"PixelPaddingValue": ("US", 65534)}, STORED != -2),
        ({"PixelPaddingValue": ("SS", 3), "PixelPaddingRangeLimit": ("SS", -9)}, STORED > 3),
    ],
)
def test_padding_is_a_stored_value_and_does_not_count(fields, counted):
    save("a.dcm", STORED, RescaleIntercept=-1024, **fields)
    assert (pixels_of("a.dcm").valid == counted).all()
    assert pixels_of("a.dcm", nodata="none").valid is None
    assert (pixels_of("a.dcm", nodata=-1024).valid == (STORED != 0)).all()


def test_monochrome1_is_inverted_only_if_its_values_are_not_mapped():
    fields = {"PhotometricInterpretation": "MONOCHROME1", "PixelRepresentation": 0}
    fields |= {"BitsStored": 12, "HighBit": 11}
    assert (voxels(save("a.dcm", STORED + 6, **fields)) == 4095 - (STORED + 6)).all()
    found = voxels(save("a.dcm", STORED + 6, RescaleIntercept=-1024, **fields))
    assert (found.dtype, (found == STORED + 6 - 1024).all()) == (np.int16, True)


def test_a_modality_table_is_applied_and_its_ends_go_on():
    table = item()
    table.add_new("LUTDescriptor", "SS", [4, -2, 16])
    table.add_new("LUTData", "US", [7, 50_000, 9, 300])
    save("a.dcm", STORED, ModalityLUTSequence=[table])
    assert voxels("a.dcm").ravel().tolist() == [7] * 5 + [50_000, 9] + [300] * 13


def test_a_real_world_mapping_stands_in_for_the_rescale():
    mappings = [
        real_world(-4, 9, RealWorldValueSlope=0.5, RealWorldValueIntercept=1.0),
        real_world(10, 12, RealWorldValueLUTData=[0.25, -8.0, 3.0]),
        real_world(-99, 99, "s", RealWorldValueSlope=1e-3, RealWorldValueIntercept=0.0),
    ]
    save("a.dcm", STORED, RescaleSlope=3, RealWorldValueMappingSequence=mappings)
    assert pixels_of("a.dcm").counted().tolist() == [*np.arange(-4, 10) / 2 + 1, 0.25, -8, 3]


def test_only_the_stored_bits_count_wherever_they_lie():
    assert (voxels(save("a.dcm", STORED ^ 0x5000, BitsStored=12, HighBit=11)) == STORED).all()
    assert (voxels(save("a.dcm", STORED << 4 | 5, BitsStored=12, HighBit=15)) == STORED).all()


def test_float_pixels_and_their_padding():
    values = (STORED / 4).astype("<f4")
    absent = dict.fromkeys(["PixelData", "BitsStored", "HighBit", "PixelRepresentation"])
    fields = {"FloatPixelData": values.tobytes(), "FloatPixelPaddingValue": -1.5}
    save("a.dcm", STORED, BitsAllocated=32, **absent, **fields)
    assert pixels_of("a.dcm").counted().tolist() == values.ravel()[1:].tolist()


def save_coded(syntax, encode, stored, table=False, **fields):
    coded = pydicom.encaps.encapsulate([bytes(encode(each)) for each in stored], has_bot=table)
    syntax = f"1.2.840.10008.1.2.4.{syntax}"
    return save("a.dcm", stored, TransferSyntaxUID=syntax, PixelData=("OB", coded), **fields)


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize("syntax", [70, 80, 90])
def test_coded_frames_of_signed_values_and_their_truncation(syntax, table):
    encode = {
        70: lambda each: imagecodecs.ljpeg_encode(each.view("u2"), bitspersample=16),
        80: lambda each: imagecodecs.jpegls_encode(each.view("u2")),
        90: lambda each: imagecodecs.jpeg2k_encode(each, codecformat="j2k", reversible=True),
    }
    assert (voxels(save_coded(syntax, encode[syntax], noise(), table)) == noise()).all()
    whole = Path("a.dcm").read_bytes()
    for cut in (1 + 8, 300):
        Path("a.dcm").write_bytes(whole[:-cut])
        with pytest.raises(ImageError, match="truncated"):
            voxels("a.dcm")


@pytest.mark.parametrize("syntax", ["RLELossless", "DeflatedExplicitVRLittleEndian"])
def test_frames_of_an_odd_size_as_pydicom_packs_them(syntax):
    dataset = pydicom.dcmread(save("a.dcm", stored := noise((3, 5, 7))))
    if syntax == "RLELossless":
        dataset.compress(pydicom.uid.RLELossless)
    dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    dataset.save_as("a.dcm")
    assert (voxels("a.dcm") == stored).all()


def test_run_length_planes_may_be_padded_to_an_even_length():
    planes = np.arange(27, dtype=np.uint8).reshape(3, 3, 3)
    segments = b"".join(b"\x09" + plane.tobytes() + b"\0\x80" for plane in planes)
    coded = np.array([3, 64, 76, 88, *[0] * 12], "<u4").tobytes() + segments
    fields = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PixelRepresentation": 0}
    fields |= {"BitsAllocated": 8, "BitsStored": 8, "TransferSyntaxUID": pydicom.uid.RLELossless}
    save("a.dcm", planes[0], PixelData=("OB", pydicom.encaps.encapsulate([coded])), **fields)
    with open_image("a.dcm") as image:
        assert (image[0].read("blue").values == planes[2]).all()


def test_single_bits_are_black_and_white():
    bits = noise() > 0
    fields = {"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelRepresentation": 0}
    save("a.dcm", noise(), PixelData=pydicom.pixels.pack_bits(bits), **fields)
    assert (voxels("a.dcm") == 255 * bits).all()


def test_values_that_would_wrap_round_are_refused():
    fields = {"BitsStored": 12, "PixelRepresentation": 0, "RescaleIntercept": -1024}
    save_coded(80, imagecodecs.jpegls_encode, np.full((1, 16, 16), 60_000, "u2"), **fields)
    with pytest.raises(ImageError, match="beyond its Bits Stored"):
        voxels("a.dcm")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"PhotometricInterpretation": "YBR_PARTIAL_422"}, "YBR_PARTIAL_422"),
        ({"ImageType": ["ORIGINAL", "MOSAIC"]}, "mosaic that has lost"),
        ({"TotalPixelMatrixColumns": 64}, "frames are tiles"),
        ({"NumberOfFrames": 10**9}, "truncated"),
        ({"RescaleSlope": ("LO", "1,5")}, "Rescale Slope that is not a number"),
        ({"PerFrameFunctionalGroupsSequence": "one"}, "describes only 1 of its 8"),
    ],
)
def test_a_declaration_that_is_not_honoured_is_named(fields, words):
    fields = {keyword: [item()] if value == "one" else value for keyword, value in fields.items()}
    with pytest.raises(ImageError, match=words):
        open_image(save("a.dcm", noise(), **fields))


def test_a_video_is_refused_by_its_name():
    with pytest.raises(ImageError, match="MPEG2"):
        open_image(save_coded(100, bytes, noise()))


def test_no_damage_makes_a_message_or_a_log_quote_the_patient(caplog):
    whole, rng = Path(save("a.dcm", STORED)).read_bytes(), np.random.default_rng(0)
    caplog.set_level(logging.DEBUG)
    reasons = []
    for at in range(132, len(whole) - STORED.nbytes):
        Path("a.dcm").write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            voxels("a.dcm")
        except ImageError as error:
            reasons.append(error.reason)
    assert len(reasons) > 50
    assert SECRET not in "".join(reasons) + caplog.text


def test_a_file_that_is_cut_anywhere_is_refused():
    whole = Path(save("a.dcm", STORED)).read_bytes()
    for length in range(0, len(whole), 3):
        Path("a.dcm").write_bytes(whole[:length])
        with pytest.raises(ImageError):
            voxels("a.dcm")


@pytest.mark.filterwarnings("ignore:The DICOM readers are highly experimental")
def test_siemens_mosaics_are_the_volumes_that_nibabel_finds():
    from nibabel.nicom.dicomwrappers import wrapper_from_file

    names, folder = ["b1000", "b0"], Path(nibabel.__file__).parent / "nicom/tests/data"
    for name in names:
        packed = (folder / f"siemens_dwi_{name[1:]}.dcm.gz").read_bytes()
        pixels = abs(noise((896, 896), len(name))).tobytes()  # the files' own are all 0
        Path(name).write_bytes(gzip.decompress(packed)[: -len(pixels)] + pixels)
    wanted = [wrapper_from_file(name) for name in names[::-1]]
    with open_image(names[0], series=names) as image:
        assert image.axes == {"T": 2, "Z": 48, "Y": 128, "X": 128}
        corner = image.grid.origin + (47, 127, 5) @ image.grid.steps
        assert corner == pytest.approx((wanted[0].affine @ (127, 5, 47, 1))[:3], abs=1e-3)
    volumes = [np.moveaxis(each.get_data(), 2, 0) for each in wanted]
    assert (voxels(names[0], names) == np.concatenate(volumes)).all()


def test_a_real_field_map_is_two_volumes(data):
    volumes = voxels(data / "formats/dicom/philips_enhanced_field_map.dcm").reshape(2, -1)
    assert volumes.mean(1) == pytest.approx([564.3, -12.0], abs=0.05)


def test_a_real_ct_does_not_count_its_padding(data):
    name = data / "formats/dicom/ge_ct_padded.dcm"
    assert pixels_of(name).counted().mean() == pytest.approx(-287.6, abs=0.05)
    assert pixels_of(name, nodata="none").counted().mean() == pytest.approx(-575.2, abs=0.05)
