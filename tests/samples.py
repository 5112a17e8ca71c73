"""Seeded inputs, and the tolerance that real-valued features promise."""

import numpy as np

from gputex.files.read import open_image

STRIPES = np.tile(np.uint8([0, 1]), (8, 4))
"""Stripes d levels apart have a contrast of 0.75 d²."""
TYPES = [
    "bool",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "float16",
    "float32",
    "float64",
]


def tiles(shape, dtype="uint8", seed=0):
    """Tiles with ties, near ties, flat patches and the ends of the type's range."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    low, high = (-2000, 2000) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    *front, height, width = shape
    patches = (*front, height // 5 + 1, width // 5 + 1)

    def enlarge(values):
        return values.repeat(5, -2).repeat(5, -1)[..., :height, :width]

    base = enlarge(rng.choice([low, high, 0, 60, 100, high // 2, low // 3], patches))
    roughness = enlarge(rng.choice([0, 1, 3, 6, high // 25, high], patches))
    values = np.clip(base + np.rint(rng.uniform(-1, 1, shape) * roughness), low, high)
    return (values / 4 if dtype.kind == "f" else values).astype(dtype)


def mask(shape, seed=0, holes=0.02):
    return np.random.default_rng(seed).random(shape) > holes


def assert_close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def read_labels(path):
    with open_image(path) as pages:
        return pages[0].labels()
