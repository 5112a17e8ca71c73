"""Seeded synthetic textures, for the demo, the docs and runs with no data."""

import numpy as np

NAMES = ("weave", "grain", "cells", "gravel", "bricks", "ripples")


def textures(size: int = 512, seed: int = 0) -> dict[str, np.ndarray]:
    """Six textures by name. One seed always gives the same pictures.

    Parameters
    ----------
    size : int
        Their side.
    seed : int
        Another gives other pictures of the same six kinds.

    Returns
    -------
    dict of str to array of uint8, shape (size, size)

    Examples
    --------
    >>> gputex.synthetic.textures(64)["weave"].shape
    (64, 64)
    """
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:size, :size].astype(float)
    fy, fx = np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)

    def noise(tall: float, wide: float) -> np.ndarray:
        """Unit-variance noise, blurred over so many pixels down and across."""
        blur = np.exp(-2 * np.pi**2 * ((fy * tall) ** 2 + (fx * wide) ** 2))
        field = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(size, size))) * blur, (size, size))
        return field / field.std()

    course = y // 14
    mortar = (y % 14 < 2) | ((x + 16 * course) % 32 < 2)
    fields = (
        np.sin(x * 0.8 + 0.5 * noise(9, 9)) * np.sin(y * 0.8 + 0.5 * noise(9, 9)),
        noise(14, 0.9),
        -np.sqrt(np.abs(noise(3.5, 3.5))),
        noise(1, 1) + 0.4 * noise(3, 3),
        1.6 * mortar + 0.3 * noise(1.5, 3),
        np.sin((y + 0.4 * x) * 0.45 + 1.5 * noise(9, 14)),
    )
    pictures = {}
    for name, field in zip(NAMES, fields, strict=True):
        grey = 128 + 38 * (field - field.mean()) / field.std() + rng.normal(0, 3, field.shape)
        pictures[name] = np.clip(np.rint(grey), 0, 255).astype(np.uint8)
    return pictures
