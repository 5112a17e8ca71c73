"""The demo: the main job on a folder of synthetic textures, and a picture of what it found."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from pyarrow import parquet

from gputex import synthetic
from gputex.files.write.ownership import claim
from gputex.files.write.seal import sealed_write
from gputex.pipeline import Report, extract_to
from gputex.plotting.demo import ORIGIN, PATTERN, draw_spectra
from gputex.texture.vectors import feature_names

SIDE, TILE, EACH = 256, 64, 4
"""The side of an image and of a tile, and the number of images of each texture."""


class Demo(NamedTuple):
    photos: Path
    table: Path
    picture: Path
    report: Report


def run(folder: Path, device: str = "auto") -> Demo:
    """Write images, their features and a picture into the folder. No other file is replaced."""
    photos, table, picture = folder / "photos", folder / "features.parquet", folder / "demo.png"
    _claim(picture)
    write_photos(photos)
    report = extract_to(table, photos, tile=TILE, device=device, workers=1)
    tiles = {name: image[:TILE, :TILE] for name, image in synthetic.textures(SIDE).items()}
    draw_spectra(picture, tiles, {name: _spectrum(table, name) for name in tiles})
    return Demo(photos, table, picture, report)


def write_photos(folder: Path) -> None:
    """A class folder for each synthetic texture, holding ``0.png``, ``1.png`` and so on."""
    for seed in range(EACH):
        for name, image in synthetic.textures(SIDE, seed).items():
            with sealed_write(_claim(folder / name / f"{seed}.png"), ORIGIN) as draft:
                Image.fromarray(image).save(draft)


def _claim(path: Path) -> Path:
    try:
        return claim(path, ORIGIN)
    except FileExistsError:
        raise FileExistsError(
            f"{path} exists, and the demo did not write it; choose another folder with -o. "
            "If it is the demo of an older gputex, delete that demo's folder."
        ) from None


def _spectrum(table: Path, label: str) -> list[float]:
    rows = parquet.read_table(
        table, columns=feature_names(PATTERN), filters=[("label", "=", label)]
    )
    return [np.mean(column.to_numpy()) for column in rows.columns]
