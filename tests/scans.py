"""Making medical files: scans with SimpleITK, and DICOM byte by byte, so as to set any field."""

import struct
from pathlib import Path

import numpy as np

from gputex.files.read import open_image
from tests import needs

sitk = needs.package("SimpleITK")

SPACING, ORIGIN = (0.8, 0.9, 2.5), (-10.0, 20.0, 5.0)
SECRET = "Zebedee"
CT, RTSTRUCT, REPORT = (f"1.2.840.10008.5.1.4.1.1.{end}" for end in ("2", "481.3", "88.11"))


def noise(shape=(8, 14, 16), seed=0):
    return np.random.default_rng(seed).integers(-200, 300, shape).astype(np.int16)


def two_objects(shape=(8, 14, 16)):
    labels = np.zeros(shape, np.uint8)
    labels[1:6, 2:9, 1:8], labels[3:8, 6:13, 8:15] = 3, 7
    labels[1:3, 2:4, 1:5] = 0
    return labels


def voxels(path, series=()):
    with open_image(path, series=series) as image:
        return np.array([page.read().values for page in image])


def scan(voxels, spacing=SPACING, origin=ORIGIN):
    image = sitk.GetImageFromArray(voxels, isVector=False)
    image.SetSpacing([*spacing, 1][: voxels.ndim])
    image.SetOrigin([*origin, 0][: voxels.ndim])
    return image


def write_scan(name, image, packed=False):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(scan(image) if isinstance(image, np.ndarray) else image, str(name), packed)


def write_slice(name, pixels, z=0, series=1, rescale=(1, 0), kind=CT, preamble=b"", more=()):
    position = (*ORIGIN[:2], ORIGIN[2] + z * SPACING[2])
    fields = {
        (0x08, 0x16): ("UI", kind),
        (0x08, 0x18): ("UI", f"1.2.3.{series}.{round(10 * z)}"),
        (0x08, 0x20): ("DA", "19670231"),
        (0x08, 0x60): ("CS", "CT"),
        (0x08, 0x103E): ("LO", f"{SECRET} chest"),
        (0x10, 0x10): ("PN", f"{SECRET}^Q"),
        (0x10, 0x20): ("LO", f"{SECRET}42"),
        (0x20, 0x0E): ("UI", f"1.2.3.{series}"),
        (0x20, 0x32): ("DS", "\\".join(map(str, position))),
        (0x20, 0x37): ("DS", "1\\0\\0\\0\\1\\0"),
    }
    if pixels is not None:
        sizes = {0x02: 1, 0x10: len(pixels), 0x11: len(pixels.T), 0x100: 16, 0x101: 16, 0x102: 15}
        fields |= {(0x28, k): ("US", struct.pack("<H", n)) for k, n in (sizes | {0x103: 1}).items()}
        fields |= {
            (0x28, 0x04): ("CS", "MONOCHROME2"),
            (0x28, 0x30): ("DS", f"{SPACING[1]}\\{SPACING[0]}"),
            (0x28, 0x1052): ("DS", str(rescale[1])),
            (0x28, 0x1053): ("DS", str(rescale[0])),
            (0x7FE0, 0x10): ("OW", pixels.astype("<i2").tobytes()),
        }
    meta = _encoded({(2, 2): ("UI", kind), (2, 0x10): ("UI", "1.2.840.10008.1.2.1")})
    meta = _encoded({(2, 0): ("UL", struct.pack("<I", len(meta)))}) + meta
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(
        preamble.ljust(128, b"\0") + b"DICM" + meta + _encoded(fields | dict(more))
    )


def write_series(folder, voxels, ending=".dcm", series=1, **options):
    """Under names that are in no order. Gives each slice's path."""
    numbers = np.random.default_rng(series).permutation(len(voxels))
    paths = [Path(folder, f"IM{number}{series}{ending}") for number in numbers]
    for z, (path, pixels) in enumerate(zip(paths, voxels, strict=True)):
        write_slice(path, pixels, z, series, **options)
    return paths


def _encoded(fields):
    data = b""
    for tag, (kind, value) in sorted((tag, field) for tag, field in fields.items() if field):
        value = value.encode() if isinstance(value, str) else value
        value += (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
        layout = "<HH2s2xI" if kind == "OW" else "<HH2sH"
        data += struct.pack(layout, *tag, kind.encode(), len(value)) + value
    return data
