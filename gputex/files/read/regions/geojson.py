"""GeoJSON, as QuPath writes it for a slide or a GIS for a raster."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.files.georeference import Georeference
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Page
from gputex.files.read.regions import polygons
from gputex.files.read.regions.pages import Draw, Piece

_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_EPSG = re.compile(r"EPSG\D.*?(\d+)$", re.IGNORECASE)
_DEGREES = "EPSG:4326"
_FARTHEST = 1e15


class _Shape(NamedTuple):
    polygons: list[list[np.ndarray]]
    """The rings of each, as ``(x, y)`` points."""
    plane: tuple[int, int] | None
    """Its slice and time, if it names them."""


class GeoJson:
    def __init__(self, content: Any) -> None:
        features = content if isinstance(content, list) else content.get("features", [content])
        self.system = _system(content.get("crs")) if isinstance(content, dict) else None
        self.names: dict[int, str] = {}
        self.shapes: dict[int, _Shape] = {}
        for number, feature in enumerate(features, 1):
            geometry = feature.get("geometry", feature)
            if geometry and (found := [*filter(None, map(_rings, _polygons(geometry)))]):
                plane = geometry.get("plane")
                plane = (int(plane.get("z", 0)), int(plane.get("t", 0))) if plane else None
                self.shapes[number] = _Shape(found, plane)
                self.names[number] = _name(feature.get("properties") or {})

    def placed(self, image: Image, numbers: Sequence[int]) -> Draw:
        full, shapes = image.page(0, 0).shape, [self.shapes[number] for number in numbers]
        origin, steps = self._grid(image.place, full)

        def in_pixels(rings: list[np.ndarray]) -> list[np.ndarray]:
            return [((ring - origin)[:, :, None] * steps).sum(axis=1) for ring in rings]

        edges = [[polygons.edges_of(in_pixels(p)) for p in shape.polygons] for shape in shapes]
        low = np.array([np.concatenate(own).min(axis=(0, 1)) for own in edges])
        high = np.array([np.concatenate(own).max(axis=(0, 1)) for own in edges])
        if not ((low < full) & (high > 0)).all(axis=1).any():
            raise UnusableError(self._why_it_misses(shapes, image.place, full))
        has_planes = any(shape.plane for shape in self.shapes.values())
        planes, ids = np.array([shape.plane or (0, 0) for shape in shapes]), np.array(numbers)

        def draw(onto: Page, rows: slice, columns: slice, only: int | None) -> Iterator[Piece]:
            some = np.arange(len(ids)) if only is None else np.flatnonzero(ids == only)
            if has_planes:
                some = some[(planes[some] == (onto.z or 0, onto.t or 0)).all(axis=1)]
            scale = np.array(onto.scale)
            boxes = polygons.pixels_under(low[some] / scale, high[some] / scale, rows, columns)
            is_seen = (boxes[..., 0] < boxes[..., 1]).all(axis=1)
            for k, (ys, xs) in zip(some[is_seen], boxes[is_seen].tolist(), strict=True):
                parts = (polygons.filled(each / scale, slice(*ys), slice(*xs)) for each in edges[k])
                if (inside := reduce(np.logical_or, parts)).any():
                    yield Piece(numbers[k], (ys[0], xs[0]), inside)

        return draw

    def _grid(self, place: Georeference, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the image's corner, and the matrix that turns ``(x, y)`` from it into pixels."""
        if not place.tags:
            if self.system:
                raise UnusableError(f"is in {self.system}, but the image has no coordinates.")
            return np.zeros(2), np.eye(2)[::-1]
        corners, pixel = place.corners(shape)
        if not pixel > 0:
            raise UnusableError("cannot be placed on a raster that has no grid; warp that first.")
        own = _system_of(place)
        if self.system and not own:
            raise UnusableError(
                f"is in {self.system}, but the image's system has no EPSG code; if the two are "
                "the same, remove the member crs, and else convert it with ogr2ogr -t_srs."
            )
        if self.system not in (None, own):
            raise UnusableError(f"is in {self.system}, but the image is in {own}; {_convert(own)}")
        return corners[0], np.linalg.inv((corners[[2, 1]] - corners[0]) / np.c_[[*shape]])

    def _why_it_misses(self, shapes: list[_Shape], place: Georeference, full: Any) -> str:
        points = np.concatenate([ring for s in shapes for rings in s.polygons for ring in rings])
        own = _system_of(place)
        if place.tags and not self.system and own != _DEGREES and (abs(points) <= (180, 90)).all():
            return (
                f"names no system, which means degrees ({_DEGREES}), but the image is in "
                f"{own or 'another'}; {_convert(own)}"
            )
        corners = place.corners(full)[0] if place.tags else np.array([(0, 0), full[::-1]])
        unit = "the raster's coordinates" if place.tags else "pixels of the full resolution"
        return (
            f"misses the image: it covers {_extent(points)}, and the image {_extent(corners)}, in "
            f"{unit}; check that it is its own."
        )


def read(path: str) -> GeoJson:
    try:
        content = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise UnusableError(f"is truncated, or is not JSON ({error}).") from None
    try:
        return GeoJson(content)
    except UnusableError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UnusableError("is JSON, but not GeoJSON with polygons of x and y.") from None


def _polygons(geometry: Any) -> list[Any]:
    if geometry["type"] == "GeometryCollection":
        return [polygon for each in geometry["geometries"] for polygon in _polygons(each)]
    if geometry["type"] in _WITHOUT_AREA:
        return []
    given = geometry["coordinates"]
    return {"Polygon": [given], "MultiPolygon": given}[geometry["type"]]


def _rings(polygon: Any) -> list[np.ndarray]:
    rings = [np.array(ring, float)[:, [0, 1]] for ring in polygon if ring]
    if not all((abs(ring) < _FARTHEST).all() for ring in rings):
        raise UnusableError("has a coordinate that is no number, or is far too large.")
    return rings


def _name(properties: Any) -> str:
    kind = properties.get("classification")
    if isinstance(kind, dict):  # QuPath lists the parts of a class such as Tumor: Positive
        kind = kind.get("name") or ": ".join(kind.get("names", ()))
    given = (kind, properties.get("class"), properties.get("name"))
    name = next((str(each).strip() for each in given if each not in (None, "")), "")
    return name.encode(errors="replace").decode()


def _system(crs: Any) -> str | None:
    """Return the name of the system in a file's member ``crs``."""
    if not crs:
        return None
    given = crs["properties"]
    name = str(given.get("name") or given.get("href") or f"EPSG:{given['code']}")
    if name.upper().endswith("CRS84"):
        return _DEGREES
    return f"EPSG:{code[1]}" if (code := _EPSG.search(name)) else name[:60]


def _system_of(place: Georeference) -> str | None:
    """Return the name of a raster's system, if it has a code. The projected one comes first."""
    keys = np.reshape(place.tags.get(34735, ()), (-1, 4))[1:].tolist()
    codes = {key: value for key, elsewhere, _, value in keys if not elsewhere}
    code = codes.get(2048 if codes.get(1024) == 2 else 3072, 0)
    return f"EPSG:{code}" if 0 < code < 32767 else None


def _convert(system: str | None) -> str:
    return f"convert it with ogr2ogr -t_srs {system or 'SYSTEM'} OUT.geojson IN.geojson."


def _extent(points: np.ndarray) -> str:
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    return f"x {left:.8g} to {right:.8g} and y {top:.8g} to {bottom:.8g}"
