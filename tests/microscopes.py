"""Files as microscopes, scanners and their converters write them."""

import struct
from pathlib import Path

import numpy as np
import tifffile

from tests import needs

zarr = needs.package("zarr")

_LSM_INFO = 34412
_TILED = {"tile": (16, 16), "compression": "zlib", "metadata": None}
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


def write_ome_files(folder, array, names=None, split="C", companion=None, uuids=True):
    """Write (T, C, Z, Y, X) with a file for each channel or time, and return their paths."""
    times, channels, depth, height, width = array.shape
    planes = {}
    for t, c, z in np.ndindex(times, channels, depth):
        planes.setdefault(c if split == "C" else t, []).append((t, c, z))
    body = "".join(
        f'<Channel ID="Channel:0:{c}" SamplesPerPixel="1"'
        + (f' Name="{names[c]}"/>' if names else "/>")
        for c in range(channels)
    )
    uuid = "urn:uuid:00000000-0000-0000-0000-00000000000{}".format
    for k, places in planes.items():
        for ifd, (t, c, z) in enumerate(places):
            body += (
                f'<TiffData FirstT="{t}" FirstC="{c}" FirstZ="{z}" IFD="{ifd}" PlaneCount="1">'
                f'<UUID FileName="{k}.ome.tif">{uuid(k)}</UUID></TiffData>'
            )
    body = (
        f'<Image ID="Image:0"><Pixels ID="Pixels:0" Type="{array.dtype}" DimensionOrder="XYZCT" '
        f'SizeX="{width}" SizeY="{height}" SizeC="{channels}" SizeZ="{depth}" SizeT="{times}" '
        f'PhysicalSizeX="0.5" PhysicalSizeY="0.5" PhysicalSizeZ="2">{body}</Pixels></Image>'
    )

    def xml(k, inside):
        space = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
        own = f' UUID="{uuid(k)}"' if uuids else ""
        return f'<?xml version="1.0" encoding="UTF-8"?><OME xmlns="{space}"{own}>{inside}</OME>'

    Path(folder).mkdir(exist_ok=True)
    if companion:
        Path(folder, companion).write_text(xml(9, body))
        body = f'<BinaryOnly MetadataFile="{companion}" UUID="{uuid(9)}"/>'
    for k, places in planes.items():
        pictures = np.array([array[place] for place in places])
        plain = {"metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(Path(folder, f"{k}.ome.tif"), pictures, description=xml(k, body), **plain)
    return [Path(folder, f"{k}.ome.tif") for k in planes]


def write_lsm(path, array, compression=None):
    """Write (T, Z, C, Y, X) as a Zeiss LSM file, whose voxels are 2 by 0.5 by 0.25 µm."""
    info = np.zeros((), np.dtype(tifffile.TIFF.CZ_LSMINFO).newbyteorder("<"))
    info["MagicNumber"], info["StructureSize"] = 0x0400494C, info.nbytes
    info["ScanType"], info["DataType"] = 6, array.itemsize  # a time series of stacks
    for name, length in zip(("Time", "Z", "Channels", "Y", "X"), array.shape, strict=True):
        info[f"Dimension{name}"] = length
    info["VoxelSizeZ"], info["VoxelSizeY"], info["VoxelSizeX"] = 2e-6, 5e-7, 2.5e-7
    tags = [(_LSM_INFO, "B", info.nbytes, info.tobytes(), True)]
    channels, height = array.shape[2:4]
    layout = {"photometric": "rgb" if channels == 3 else "minisblack", "rowsperstrip": height}
    layout |= {"planarconfig": "separate" if channels > 1 else None, "compression": compression}
    layout["predictor"] = bool(compression)
    small = {"photometric": "rgb", "planarconfig": "separate", "subfiletype": 1}
    with tifffile.TiffWriter(path) as file:
        for k, picture in enumerate(array.reshape(-1, *array.shape[2:])):
            file.write(picture.squeeze(), extratags=[] if k else tags, metadata=None, **layout)
            file.write(np.zeros((3, 8, 8), "u1"), metadata=None, **small)
    if compression:  # Zeiss gives the lengths that the strips have once they are decoded
        with tifffile.TiffFile(path, mode="r+", is_lsm=False) as tif:
            for page in tif.pages[::2]:
                page.tags["StripByteCounts"].overwrite((array[0, 0, 0].nbytes,) * channels)


def write_scanimage(path, pictures, settings):
    """Write pictures with ScanImage's settings: in a header, or as versions before 2016 did."""
    text = "".join(f"{name} = {value}\n" for name, value in settings.items())
    is_new = text.startswith("SI.")
    with tifffile.TiffWriter(path, bigtiff=is_new) as file:
        if is_new:
            header = struct.pack("<4I", 0x07030301, 4, len(text) + 1, 0) + text.encode() + b"\0"
            file.filehandle.write(header + bytes(len(header) % 2))
        for picture in pictures:
            file.write(picture, metadata=None, **{"software" if is_new else "description": text})


def write_svs(path, pixels, mpp):
    head = f"Aperio Image Library v12\r\n{pixels.shape[1]}x{len(pixels)} (16x16) RAW|AppMag = 20"
    with tifffile.TiffWriter(path) as file:
        file.write(pixels, description=f"{head}|MPP = {mpp}|Left = 2", **_TILED)
        file.write(pixels[::4, ::4], description=head, metadata=None)
        file.write(pixels[::2, ::2], description=head, **_TILED)


def write_philips(path, pixels):
    """Write a Philips TIFF of two levels, at 0.243 by 0.244 µm, which lacks its second tile."""
    levels = "".join(
        '<DataObject ObjectType="PixelDataRepresentation">'
        f'<Attribute Name="DICOM_PIXEL_SPACING" PMSVR="IDoubleArray">"{side}" "{side}"</Attribute>'
        "</DataObject>"
        for side in (0.00025, 0.0005)
    )
    xml = (
        '<?xml version="1.0" encoding="UTF-8" ?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        '<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>'
        '<Attribute Name="DICOM_PIXEL_SPACING">"0.000243" "0.000244"</Attribute>'
        f'<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array>'
        "</Attribute></DataObject></Array></Attribute></DataObject>"
    )
    layout = _TILED | {"software": "Philips DP v1.0"}
    corners = np.ndindex(len(pixels) // 16, pixels.shape[1] // 16)
    tiles = (pixels[16 * y :, 16 * x :][:16, :16] if (y, x) != (0, 1) else None for y, x in corners)
    with tifffile.TiffWriter(path) as file:
        file.write(tiles, shape=pixels.shape, dtype=pixels.dtype, description=xml, **layout)
        file.write(pixels[::2, ::2], subfiletype=1, description="level=1", **layout)


def write_leica(path, pixels):
    """Write a Leica SCN file: a picture of the whole glass, and then the scan, at 0.5 µm."""
    height, width = pixels.shape[:2]
    views = ((320_000, 160_000, 0), (width * 500, height * 500, 5000))
    images = "".join(
        f'<image name="image_{k}"><pixels sizeX="{width}" sizeY="{height}">'
        f'<dimension sizeX="{width}" sizeY="{height}" r="0" ifd="{k}"/></pixels>'
        f'<view sizeX="{x}" sizeY="{y}" offsetX="{offset}" offsetY="{offset}"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image>"
        for k, (x, y, offset) in enumerate(views)
    )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection name="glass" sizeX="320000" sizeY="160000">{images}</collection></scn>'
    )
    layout = _TILED | {"resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path) as file:
        file.write(255 - pixels, description=xml, resolution=(2000, 2000), **layout)
        file.write(pixels, resolution=(20_000, 20_000), **layout)


def write_zarr(path, levels, axes, scales=None, translation=None, unit="micrometer", **more):
    """Write OME-Zarr 0.4. ``more`` are further attributes, and ``name`` is the pyramid's."""
    group, datasets = zarr.open_group(path, mode="w", zarr_format=2), []
    for k, level in enumerate(levels):
        chunks = [min(n, 64) if a in "yx" else 1 for a, n in zip(axes, level.shape, strict=True)]
        group.create_array(str(k), shape=level.shape, dtype=level.dtype, chunks=chunks)[:] = level
        steps = [{"type": "scale", "scale": scales[k] if scales else [1] * len(axes)}]
        if translation:
            steps.append({"type": "translation", "translation": translation})
        datasets.append({"path": str(k), "coordinateTransformations": steps})
    declared = [
        {"name": a, "type": _TYPES[a]} | ({"unit": unit} if unit and a in "zyx" else {})
        for a in axes
    ]
    pyramid = {"version": "0.4", "axes": declared, "datasets": datasets}
    group.attrs.update({"multiscales": [pyramid | {"name": more.pop("name", "")}], **more})
    return group


def labelled(*names):
    """Return the attributes of an OME-Zarr image whose channels have these labels."""
    return {"omero": {"channels": [{"label": name} for name in names]}}
