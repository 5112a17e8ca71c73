"""A segmenter's contrast, where the pixels go negative."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from gputex.core.pixels import Pixels
from gputex.learning.segment import selftaught, supervised
from gputex.learning.segment.patches import Codebook
from gputex.learning.segmentation import segment
from gputex.learning.training import train
from gputex.synthetic import textures
from tests.learning.scenes import mosaic

pytestmark = pytest.mark.usefixtures("no_workers")


def in_hounsfield_units(image):
    units = image.astype(np.int16) - 100
    units[::9, ::9] = -1024
    return units


def test_each_channel_stores_its_own_zero():
    units = in_hounsfield_units(mosaic()[0])
    stored, plain = Pixels((units + 1024).astype(np.uint16)), Codebook.of_texture(2, "cpu")
    codebook = plain.with_contrast([[Pixels(units + 1024), Pixels(units)]])
    assert codebook.features.endswith(
        ",oltp,oltp:sigma=0.2,oltp:zero=-1024,oltp:sigma=0.2:zero=-1024"
    )
    expected = plain.with_contrast().codes([stored, stored])
    assert_array_equal(codebook.codes([stored, Pixels(units)]), expected)
    assert_array_equal(codebook.codes([stored, stored]), expected)  # unsigned pixels take none


def test_clusters_are_found_with_the_zero(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "scan.tif", in_hounsfield_units(mosaic()[0]))
    seen, fit = [], selftaught.fit_segmenter
    monkeypatch.setattr(selftaught, "fit_segmenter", lambda *a: seen.append(a[0]) or fit(*a))
    segment(3, tmp_path / "scan.tif", tmp_path / "found.png")
    assert ",oltp:zero=-1024," in seen[-1].features


def test_class_folders_are_learnt_with_the_zero(tmp_path, monkeypatch):
    for name, image in list(textures(96, 0).items())[:2]:
        (tmp_path / "in" / name).mkdir(parents=True)
        tifffile.imwrite(tmp_path / "in" / name / "1.tif", in_hounsfield_units(image))
    seen, code = [], supervised._codes_of
    monkeypatch.setattr(supervised, "SAMPLES", 200)
    monkeypatch.setattr(supervised, "_codes_of", lambda *a: seen.append(a[0]) or code(*a))
    train(tmp_path / "in", "riu2", tile=32)
    assert ",oltp:zero=-1024," in seen[0].features
