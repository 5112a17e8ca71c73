"""However the work is shared out, a seed gives the same model."""

import numpy as np
import pytest

from gputex.learning.common.executor import LocalExecutor
from gputex.learning.data import workers
from gputex.learning.training import train
from tests.learning.scenes import QUICK


@pytest.mark.usefixtures("few_patches")
def test_small_batches_in_the_workers_give_the_model_of_one_batch(photos, monkeypatch, device):
    options = {"augment": "rotate,scale,noise,equalize", "tile": 32, "seed": 2}
    expected, _ = train(photos, QUICK, workers=1, device="cpu", **options)
    monkeypatch.setattr(workers, "_LEAST_WORK", 0)
    monkeypatch.setattr(workers.PoolExecutor, "batch_pixels", 3 * 32 * 32)
    monkeypatch.delattr(LocalExecutor, "map")
    found, _ = train(photos, QUICK, workers=2, device=device, **options)
    np.testing.assert_allclose(found.classifier.centre, expected.classifier.centre, atol=1e-9)
    np.testing.assert_array_equal(found.segmenter.weights, expected.segmenter.weights)
