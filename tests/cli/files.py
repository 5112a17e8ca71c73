"""Making the files that the commands are tested on, and reading what they write."""

import json
from pathlib import Path

import numpy as np
import tifffile
from pyarrow import parquet


def write(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(name, pixels, **options)


def table(name="t.parquet"):
    return parquet.read_table(name).to_pydict()


def matrix(rows, names):
    return np.transpose([rows[name] for name in names])


def map_settings(name):
    with tifffile.TiffFile(name) as tif:
        return json.loads(tif.pages.first.description)["settings"]
