"""The interfaces to other fields' tools: CellProfiler, pycytominer and xarray."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

import gputex
from scripts.benchmarks.inputs import Input, Sample, cells
from scripts.benchmarks.job import Job, Peer, close

CPU: dict[str, Any] = {"device": "cpu", "threads": 1}
CONTRAST, WINDOW = "glcm:levels=32:only=contrast", 7
CHANNELS = ["DNA", "ER", "RNA", "AGP", "Mito"]


def cellprofiler() -> Iterator[Job]:
    def objects(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        return sample.pixels[0], cells(sample.pixels.shape[-1])

    def cp_measure(sample: Sample) -> np.ndarray:
        from cp_measure.core.measuretexture import get_texture

        image, labels = objects(sample)
        return np.column_stack(list(get_texture(labels, image).values()))

    def mahotas(sample: Sample) -> np.ndarray:
        from mahotas.features import haralick

        return np.array([haralick(tile, distance=3).ravel() for tile in sample.pixels])

    yield Job(
        "region_features cellprofiler, a cell in each 32×32",
        Input(1, 3200, "uint16"),
        lambda s: gputex.region_features(*objects(s), "cellprofiler", **CPU).values,
        [Peer("cp_measure", cp_measure, side=512)],
        unit="cells",
        count=lambda s: s.pixels.size / 32**2,
    )
    yield Job(
        "features cellprofiler:zeros=true",
        Input(),
        lambda s: gputex.features(s.pixels, "cellprofiler:zeros=true", **CPU),
        [Peer("mahotas", mahotas, tiles=20)],
    )


def cytominer() -> Job:
    """A table of five channels, with as many cells as the input has pixels."""

    made: dict[int, Any] = {}  # unlike functools.cache, this can be sent to another process

    def table(rows: int) -> Any:
        if rows not in made:
            made[rows] = random_table(rows)
        return made[rows]

    def random_table(rows: int) -> Any:
        import pyarrow as pa

        wells, random = np.arange(rows) % 384, np.random.default_rng(0)
        columns = {"well": np.char.add("W", wells.astype(str)), "dose": (wells / 8).astype(str)}
        for channel in CHANNELS:
            names = gputex.feature_names("cellprofiler")
            columns |= {f"{channel}_{name}": random.random(rows) for name in names}
        settings = {"features": "cellprofiler", "stride": None, "wide": True}
        note = {"settings": settings | {"channel": "all", "channels": CHANNELS}}
        return pa.table(columns, metadata={"gputex": json.dumps(note)})

    def by_hand(sample: Sample) -> Any:
        frame = table(sample.pixels.size).to_pandas().astype({"dose": float})
        names = frame.columns.str.replace(
            r"^(well|dose)$", lambda m: f"Metadata_{m[1].title()}", regex=True
        )
        frame.columns = names.str.replace(
            r"(\w+)_cellprofiler_([^_]+)", r"Cells_Texture_\2_\1", regex=True
        )
        return frame

    def same(ours: Any, theirs: Any) -> None:
        assert ours.equals(theirs)

    return Job(
        "to_cytominer, 260 columns and a cell for each pixel",
        Input(1, 192),
        lambda s: gputex.to_cytominer(table(s.pixels.size)),
        [Peer("pandas", by_hand, same)],
        unit="cells",
    )


def data_array() -> Job:
    """A raster whose left third has no data, against xarray's own windows of the same pairs."""

    def raster(sample: Sample) -> Any:
        import xarray as xr

        pixels = sample.pixels[0].copy()
        pixels[:, : pixels.shape[1] // 3] = 0
        coords = {"y": -30.0 * np.arange(len(pixels)), "x": 30.0 * np.arange(pixels.shape[1])}
        return xr.DataArray(pixels, coords, attrs={"_FillValue": 0})

    def rolling(sample: Sample) -> Any:
        import xarray as xr

        band = raster(sample)
        levels, means = (band // 8).where(band != 0).astype(float), []
        for dy, dx in ((0, 1), (1, 1), (1, 0), (1, -1)):
            squares = (levels - levels.shift(y=dy, x=dx)) ** 2
            windows = squares.rolling(y=WINDOW - dy, x=WINDOW - abs(dx), min_periods=1)
            means.append(windows.mean().shift(y=-(WINDOW // 2), x=-(WINDOW // 2) - min(dx, 0)))
        return xr.concat(means, "direction").mean("direction")

    inner = np.s_[WINDOW:-WINDOW, WINDOW:-WINDOW]
    return Job(
        f"feature_map {CONTRAST} of a DataArray with no-data",
        Input(1, 1024),
        lambda s: gputex.feature_map(raster(s), CONTRAST, window=WINDOW, **CPU),
        [Peer("xarray", rolling, lambda ours, theirs: close(ours[*inner, 0], theirs[inner]))],
        unit="windows",
    )


def jobs() -> Iterator[Job]:
    yield from cellprofiler()
    if find_spec("pandas"):
        yield cytominer()
    if find_spec("xarray"):
        yield data_array()
