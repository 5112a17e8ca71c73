"""Fixtures that make training cheap, for tests that are not about the workers."""

from functools import partial

import pytest

from gputex.pipeline.runner import open_pool


@pytest.fixture
def no_workers(monkeypatch):
    """Training, evaluating and predicting read their files in this process."""
    in_this_process = partial(open_pool, in_this_process=True)
    monkeypatch.setattr("gputex.learning.data.labelled.open_pool", in_this_process)
    monkeypatch.setattr("gputex.learning.data.stored.open_pool", in_this_process)
    monkeypatch.setattr("gputex.learning.prediction.open_pool", in_this_process)


@pytest.fixture
def few_patches(monkeypatch):
    """A segmenter of class folders learns from a fifth of its patches."""
    monkeypatch.setattr("gputex.learning.segment.supervised.SAMPLES", 3000)
