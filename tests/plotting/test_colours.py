import numpy as np

from gputex.plotting.colours import colour_labels


def test_labels_get_distinct_colours_and_masked_pixels_are_black():
    picture = colour_labels(np.arange(257).reshape(1, -1), 256)[0]
    assert len(np.unique(picture, axis=0)) == 257
    assert picture[256].tolist() == [0, 0, 0]
    assert np.abs(np.diff(picture.astype(int), axis=0)).sum(1).min() > 60


def test_billions_of_labels_need_no_palette_of_billions():
    colours = colour_labels(np.array([[0, 2**32 - 1, 2**32]]), 2**32)
    assert colours.any(axis=2).tolist() == [[True, True, False]]
