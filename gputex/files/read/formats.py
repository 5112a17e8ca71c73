"""The formats that are read, those that are not, and how a file's first bytes tell them apart."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gputex.files.read.errors import UnusableError


class Format(NamedTuple):
    module: str
    """Where its adapter is, which has the format's name."""
    extensions: str
    signature: bytes


FORMATS = {
    "png": Format("png", ".png", rb"\x89PNG\r\n\x1a\n"),
    "jpeg": Format("jpeg", ".jpg .jpeg .jpe .jfif", rb"\xff\xd8\xff"),
    "tiff": Format("tiff", ".tif .tiff .svs .ndpi", rb"II[*+]\0|MM\0[*+]"),
    "bmp": Format("pillow", ".bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0"),
    "gif": Format("pillow", ".gif", rb"GIF8[79]a"),
    "webp": Format("pillow", ".webp", rb"RIFF....WEBP"),
    "jpeg2000": Format("codecs", ".jp2 .j2k .jpx .jpf .j2c", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    "avif": Format("codecs", ".avif", rb"....ftyp(?:....){0,5}?avi[fs]"),
    "jpegxl": Format("codecs", ".jxl", rb"\0\0\0\x0cJXL "),
    "tga": Format("pillow", ".tga", rb"(?!)"),
    "pnm": Format("pnm", ".pbm .pgm .ppm .pnm .pfm", rb"P[1-6Ff]\s+(?:#|\d+\s+[\d#])"),
    "npy": Format("arrays", ".npy", rb"\x93NUMPY"),
    "nifti": Format("nifti", ".nii .nii.gz", rb"(?!)"),
    "nrrd": Format("nrrd", ".nrrd .nhdr", rb"NRRD000\d"),
    "metaimage": Format("metaimage", ".mha .mhd", rb"ObjectType *= *Image"),
    # Most DICOM files are known by the word after their preamble. These have neither.
    "dicom": Format("dicom", ".dcm .dicom", rb"\x08\0[\0\x05\x08]\0(?:UL|CS|.\0\0\0)"),
}
NAMES = (
    "PNG, JPEG, TIFF, BMP, GIF, WebP, JPEG 2000, AVIF, JPEG XL, TGA, PNM, NIfTI, NRRD, MetaImage, "
    "DICOM, Zarr or .npy"
)
EXTENSIONS = frozenset(" ".join(each.extensions for each in FORMATS.values()).split())
DICOM_EXTENSIONS = tuple(FORMATS["dicom"].extensions.split())
MEDICAL_EXTENSIONS = (
    *DICOM_EXTENSIONS,
    *" ".join(FORMATS[kind].extensions for kind in ("nifti", "nrrd", "metaimage")).split(),
    ".hdr",  # unlike the others it promises no image, since ENVI's headers have it too
)
ZARR_FILES = frozenset({"zarr.json", ".zattrs", ".zarray"})
"""A Zarr folder holds one of these."""
SIDECARS = frozenset({".msk", ".ovr"})
"""GDAL's masks and lower levels, which are TIFF files beside the image."""

_BIO_FORMATS = "with Bio-Formats: bfconvert IN OUT.ome.tif"
_NOT_READ = {
    ("HEIC", "with heif-convert IN OUT.png"): ".heic .heif",
    ("a microscope's own format", _BIO_FORMATS): ".czi .nd2 .lif .oib .oif .oir .vsi .zvi .ims",
    ("a slide scanner's own format", _BIO_FORMATS): ".mrxs .vms .isyntax",
    ("an electron microscope's format", _BIO_FORMATS): ".mrc .dm3 .dm4",
    ("FreeSurfer's or MINC's format", "with nibabel: nib-convert IN OUT.nii.gz"): ".mgh .mgz .mnc",
    ("HDF5", "with h5py and numpy.save"): ".h5 .hdf5 .hdf .he5",
    ("a MATLAB file", "with scipy.io.loadmat and numpy.save"): ".mat",
    (
        "a raster format",
        "with gdal_translate IN OUT.tif",
    ): ".nc .img .ecw .sid .bil .bsq .fits .fit",
    ("a picture format", "with ImageMagick: magick IN OUT.tif"): ".psd .xcf .exr .ico .pcx .qoi",
    # These begin like a TIFF, but the pages that it lists are previews of the photograph.
    ("a camera's raw format", "with dcraw_emu -T -4 IN"): (
        ".arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .rw2 .srw"
    ),
}
NOT_READ = {
    extension: f"{kind}, which is not read; convert it {how}"
    for (kind, how), extensions in _NOT_READ.items()
    for extension in extensions.split()
}
"""What each other image format is, and a way to convert it, by its extension or name."""
REGIONS = {"RTSTRUCT": "DICOM's RTSTRUCT", "DICOM-SEG": "DICOM SEG", ".geojson": "GeoJSON"}
"""The formats that hold only regions."""
NOT_READ |= {
    name: f"{kind}, which marks regions of an image; only `masks=` takes it"
    for name, kind in REGIONS.items()
}

_HEAD_BYTES = 132
_SIGNATURES = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), each.signature) for name, each in FORMATS.items()),
    re.DOTALL,
)
_WEAK_SIGNATURES = {".tga": ("tga", b""), ".jxl": ("jpegxl", b"\xff\x0a")}
_WEAK_SIGNATURES |= {
    extension: (kind, b"")
    for kind in ("nifti", "metaimage", "dicom")
    for extension in FORMATS[kind].extensions.split()
}
_TEXT_HEADER_BYTES = 1 << 20
_NRRD_END = re.compile(rb"\n\r?\n")
_METAIMAGE_END = re.compile(rb"ElementDataFile\s*=\s*LOCAL\s*?\n", re.IGNORECASE)
_DATA_FILE = re.compile(r"^[ \t]*(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)
_NUMBERED_FILES = re.compile(r"([^%]*%\d{0,2}d[^%]*?)\s+(-?\d+)\s+(-?\d+)\s+(-?[1-9]\d*)(?:\s+\d)?")
_SEGMENT_NAME = re.compile(r"^Segment\d+_Name:=", re.MULTILINE)
_MOST_DATA_FILES = 1 << 16
# NIfTI's and Analyze's headers start with their own length, in either order of bytes.
_PAIR_STARTS = [n.to_bytes(4, order) for n in (348, 540) for order in ("little", "big")]
_DICOM_HEAD_BYTES = 1024
# The classes of DICOM object that are not pictures. The last: indexes, reports, plans and so on.
_DICOM_CLASSES = re.compile(
    rb"(?:\x02\0\x02\0|\x08\0\x16\0)(?:UI.\0|.\0\0\0)"
    rb"1\.2\.840\.10008\.(?:5\.1\.4\.1\.1\.(?:(?P<rtstruct>481\.3)|(?P<dicom_seg>66\.[47])"
    rb"|4\.2|(?:9|11|66|88|104)(?:\.\d+)*|481\.[4-9])|1\.3\.10)(?![\d.])",
    re.DOTALL,
)


class NoPictureError(UnusableError):
    """The file is sound, but holds something other than an image."""


class NotReadError(UnusableError):
    """The file is an image or its regions, in the format of this extension."""

    def __init__(self, extension: str) -> None:
        super().__init__(f"is {NOT_READ[extension]}.")
        self.extension = extension


def extension_of(path: str) -> str:
    """Return a path's extension in lower case, with its dot."""
    path = path.lower()
    return ".nii.gz" if path.endswith(".nii.gz") else path[path.rfind(".") :]


def cover_of(path: str) -> str:
    """Where GDAL keeps an image's mask of valid pixels, if it is not inside."""
    return f"{path}.msk"


def text_header(file: BinaryIO) -> str:
    """Return the header of a NRRD or MetaImage file, and leave the file at the end of that."""
    file.seek(0)
    head = file.read(_TEXT_HEADER_BYTES)
    end = (_NRRD_END if head.startswith(b"NRRD") else _METAIMAGE_END).search(head)
    head = head[: end.end()] if end else head
    file.seek(len(head))
    return head.decode("utf-8", "surrogateescape")


def files_named_in(header: str, path: str) -> list[str]:
    """Return the data files of the NRRD or MetaImage header at ``path``: none, one or a list."""
    match = _DATA_FILE.search(header)
    if not match or match[1].upper() == "LOCAL":
        return []
    names = [match[1]]
    if match[1].split()[0] == "LIST":
        names = [line.strip() for line in header[match.end() :].split("\n") if line.strip()]
    elif numbered := _NUMBERED_FILES.fullmatch(match[1]):
        first, last, step = map(int, numbered.groups()[1:])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = [numbered[1] % number for number in numbers[:_MOST_DATA_FILES]]
    return [str(Path(path).parent / name) for name in names if "\0" not in name]


def data_files_of(path: str) -> list[str]:
    """Return the files that belong to a header which has no voxels itself, the voxels first."""
    ending = path[-5:].lower()
    if ending.endswith(".hdr"):
        position = _beside(path, ".mat")  # where SPM keeps that of an Analyze file
        return [_beside(path, ".img"), *([position] if Path(position).is_file() else [])]
    if ending.endswith((".mhd", ".nhdr")) and Path(path).is_file():
        with suppress(OSError), Path(path).open("rb") as file:
            return files_named_in(text_header(file), path)
    return []


def header_of(path: str) -> str | None:
    """Return the NIfTI or Analyze header whose voxels are in this file, if there is one."""
    if path[-4:].lower() == ".img" and Path(header := _beside(path, ".hdr")).is_file():
        with suppress(OSError), Path(header).open("rb") as file:
            if file.read(4) in _PAIR_STARTS:
                return header
    return None


def _beside(path: str, extension: str) -> str:
    """Return a path with another extension of three letters, in the same case."""
    return path[:-4] + (extension.upper() if path[-4:].isupper() else extension)


def zarr_attributes(folder: str) -> dict[str, Any]:
    """A Zarr folder's metadata, with OME's at the top, in either version."""
    found: dict[str, Any] = {}
    for path in filter(os.path.isfile, (Path(folder, name) for name in ZARR_FILES)):
        with suppress(OSError, ValueError, TypeError):
            found.update(json.loads(path.read_bytes()))
    for wrapper in ("attributes", "ome"):
        if isinstance(found.get(wrapper), dict):
            found |= found[wrapper]
    return found


def is_zarr_image(folder: str) -> bool:
    """Whether it is an OME-Zarr image or a bare array, and not a plate or another group of such."""
    return not zarr_attributes(folder).keys().isdisjoint({"multiscales", "shape"})


def identify(file: BinaryIO, path: str) -> str:
    """The format, such as ``"png"``, of a file that is open at its start. Others are refused."""
    head, extension = file.read(_HEAD_BYTES), extension_of(path)
    file.seek(0)
    if extension == ".hdr" and head[:4] in _PAIR_STARTS:
        return "nifti"
    if header_of(path):
        raise NoPictureError("holds the voxels of the .hdr file beside it.")
    match = _SIGNATURES.match(head)
    # Its first bytes may be anything, and are often a TIFF's.
    is_picture = match and extension in EXTENSIONS and extension not in DICOM_EXTENSIONS
    if (head[128:] == b"DICM" and not is_picture) or (match and match.lastgroup == "dicom"):
        _check_dicom(file)
        return "dicom"
    if extension in NOT_READ and (not match or match.lastgroup == "tiff"):
        raise NotReadError(extension)
    if match and match.lastgroup:
        return match.lastgroup
    kind, start = _WEAK_SIGNATURES.get(extension, ("", b""))
    if head and kind and head.startswith(start):
        return kind
    raise UnusableError(f"is not a {NAMES} image." if head else "is empty.")


def region_format(path: str) -> str | None:
    """Return the module that reads a file of named regions, or None for any other file."""
    extension = extension_of(path)
    if extension in (".geojson", ".json"):
        return "geojson"
    is_nrrd = extension in FORMATS["nrrd"].extensions.split()
    if extension in EXTENSIONS and not is_nrrd and extension not in DICOM_EXTENSIONS:
        return None
    with suppress(OSError):  # opening it as a label image will give the reason
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                if is_nrrd:
                    return "seg_nrrd" if _SEGMENT_NAME.search(text_header(file)) else None
                match = _DICOM_CLASSES.search(file.read(_DICOM_HEAD_BYTES))
                return match and match.lastgroup
    return None


def _check_dicom(file: BinaryIO) -> None:
    """Refuse the kinds of DICOM file that hold no picture."""
    match = _DICOM_CLASSES.search(file.read(_DICOM_HEAD_BYTES))
    file.seek(0)
    if match and match.lastgroup:
        raise NotReadError("DICOM-SEG" if match["dicom_seg"] else "RTSTRUCT")
    if match:
        raise NoPictureError("is a DICOM file with no picture, such as an index or a report.")
