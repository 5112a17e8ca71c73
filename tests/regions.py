"""Making files of named regions, for the scans of ``tests.scans``."""

import json
from pathlib import Path

import numpy as np

from tests import needs
from tests.scans import ORIGIN, RTSTRUCT, SECRET, SPACING, scan

pydicom, sitk = needs.package("pydicom"), needs.package("SimpleITK")


def overlapping(shape=(8, 14, 16)):
    """Return two boxes that overlap, the first with a hole, by their names."""
    tumour, organ = np.zeros((2, *shape), bool)
    tumour[1:6, 2:10, 1:9], organ[3:8, 5:13, 6:15] = True, True
    tumour[2:4, 4:6, 3:5] = False
    return {"GTV": tumour, "Lung, left": organ}


def dataset(**fields):
    made = pydicom.Dataset()
    made.update(fields)
    return made


def _save(name, kind, syntax, **fields):
    made = dataset(SOPClassUID=kind, SOPInstanceUID="1.2.9", PatientName=SECRET, **fields)
    made.SpecificCharacterSet = "ISO_IR 192"
    made.file_meta = pydicom.dataset.FileMetaDataset(dataset(TransferSyntaxUID=syntax))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    made.save_as(name, enforce_file_format=True)


def in_space(z, y, x):
    return (np.add(ORIGIN, np.multiply((x, y, z), SPACING))).round(6).tolist()


def rectangle(z, rows, columns):
    """Return the contour round the voxels in these ranges, as (z, y, x)."""
    (top, bottom), (left, right) = np.subtract([rows, columns], 0.5)
    return [(z, top, left), (z, top, right), (z, bottom, right), (z, bottom, left)]


def contours_of_overlapping():
    hole = [rectangle(z, (4, 6), (3, 5)) for z in (2, 3)]
    return {
        "GTV": [rectangle(z, (2, 10), (1, 9)) for z in range(1, 6)] + hole,
        "Lung, left": [rectangle(z, (5, 13), (6, 15)) for z in range(3, 8)],
    }


def write_rtstruct(name, contours, place=in_space, first=1, space="1.2.7"):
    rois, drawn = [], []
    for number, (roi, own) in enumerate(contours.items(), first):
        rois.append(dataset(ROINumber=number, ROIName=roi, ReferencedFrameOfReferenceUID=space))
        items = [
            dataset(
                ContourGeometricType="CLOSED_PLANAR" if len(points) > 1 else "POINT",
                ContourData=[f"{value:.6f}" for point in points for value in place(*point)],
            )
            for points in own
        ]
        drawn.append(dataset(ReferencedROINumber=number, ContourSequence=items))
    sequences = {"StructureSetROISequence": rois, "ROIContourSequence": drawn}
    _save(name, RTSTRUCT, pydicom.uid.ImplicitVRLittleEndian, **sequences)


def write_seg(name, regions, kind="BINARY", corner=(0, 0), syntax=None):
    """The frames start at a ``corner`` of the scan, and their rows run against the scan's."""
    stacks = {
        k: inside[:, corner[0] :, corner[1] :] for k, inside in enumerate(regions.values(), 1)
    }
    if kind == "LABELMAP":
        stacks = {1: np.max([k * inside for k, inside in stacks.items()], axis=0)}
    frames, groups = [], []
    for number, stack in stacks.items():
        for z in np.flatnonzero(stack.any(axis=(1, 2)))[::-1]:
            frames.append(stack[z, ::-1])
            position = in_space(z, corner[0] + stack.shape[1] - 1, corner[1])
            groups.append(dataset(PlanePositionSequence=[dataset(ImagePositionPatient=position)]))
            if kind != "LABELMAP":
                groups[-1].SegmentIdentificationSequence = [dataset(ReferencedSegmentNumber=number)]
    values = np.array(np.where(frames, 100, 99) if kind == "FRACTIONAL" else frames, np.uint8)
    bits = 1 if kind == "BINARY" else 8
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=[1, 0, 0, 0, -1, 0])],
        PixelMeasuresSequence=[dataset(PixelSpacing=[SPACING[1], SPACING[0]])],
    )
    _save(
        name,
        f"1.2.840.10008.5.1.4.1.1.66.{7 if kind == 'LABELMAP' else 4}",
        syntax or pydicom.uid.ExplicitVRLittleEndian,
        SegmentationType=kind,
        MaximumFractionalValue=200,
        SegmentSequence=[
            dataset(SegmentNumber=k, SegmentLabel=n) for k, n in enumerate(regions, 1)
        ],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=groups,
        **dict(zip(("NumberOfFrames", "Rows", "Columns"), values.shape, strict=True)),
        BitsAllocated=bits,
        BitsStored=bits,
        SamplesPerPixel=1,
        PixelRepresentation=0,
        PhotometricInterpretation="MONOCHROME2",
        PixelData=pydicom.pixels.pack_bits(values) if bits == 1 else values.tobytes(),
    )


def write_segments(name, regions, values=(1, 1), layers=(0, 1)):
    """As 3D Slicer does. With no ``values``, as it did before 4.11."""
    labels = np.zeros((*next(iter(regions.values())).shape, max(layers) + 1), np.uint8)
    for inside, layer, value in zip(regions.values(), layers, values or (1, 1), strict=True):
        labels[inside, layer] = value
    image = sitk.GetImageFromArray(labels.squeeze(), isVector=max(layers) > 0)
    image.CopyInformation(scan(labels[..., 0]))
    for k, roi in enumerate(regions):
        own = {"Layer": layers[k], "LabelValue": values[k]} if values else {}
        for field, value in {"Name": roi, **own}.items():
            image.SetMetaData(f"Segment{k}_{field}", str(value))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(name), True)


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def feature(kind, *polygons, **geometry):
    """As QuPath writes an annotation of this class. Each polygon is a list of rings."""
    is_one = len(polygons) == 1
    geometry["type"] = "Polygon" if is_one else "MultiPolygon"
    geometry["coordinates"] = polygons[0] if is_one else polygons
    known = {"classification": {"name": kind, "color": [200, 0, 0]}} if kind else {}
    properties = {"objectType": "annotation", **known}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_geojson(name, features, crs=None):
    system = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": features} | system))
