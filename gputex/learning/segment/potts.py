"""Tidy regions from noisy class scores, by belief propagation on a Potts model."""

import numpy as np

_ROUNDS = 4


def beliefs(scores: np.ndarray, border_cost: float) -> np.ndarray:
    """``(K, H, W)`` log-scores, given that each border between two cells costs so much.

    Unlike a blur, this pools evidence over a region of any size and keeps its edges sharp.
    Messages sweep down, up, right and left (Tappen and Freeman's schedule).
    """
    own = np.ascontiguousarray(scores.swapaxes(0, 1), np.float32)  # (lines, K, cells)
    heard = np.zeros_like(own)
    for _ in range(2 * _ROUNDS):
        known = own + heard
        heard = _sweep(known, border_cost) + _sweep(known[::-1], border_cost)[::-1]
        total = known + heard
        own, heard = own.T.copy(), heard.T.copy()
    return total.transpose(1, 2, 0)


def _sweep(known: np.ndarray, border_cost: float) -> np.ndarray:
    """What each line hears from all the lines before it."""
    messages = np.zeros(known.shape, known.dtype)
    for before, heard, message in zip(known, messages, messages[1:], strict=False):
        np.add(before, heard, out=message)
        message -= message.max(axis=0)
        np.maximum(message, -border_cost, out=message)
    return messages
