"""The sheet of misclassified samples."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from gputex.plotting.evaluation import Mistake, draw_mistakes


def test_no_caption_runs_into_another(tmp_path, monkeypatch):
    boxes, save = [], Figure.savefig

    def measuring(figure, *args, **options):
        save(figure, *args, **options)
        boxes.extend(axes.title.get_window_extent() for axes in figure.axes)

    monkeypatch.setattr(Figure, "savefig", measuring)
    details = ["y 102400, x 204800", "object 123456; 100% sure"]
    mistakes = [Mistake(k, np.eye(8), "W" * 20, "M" * 20, "W" * 40, details) for k in range(6)]
    draw_mistakes(tmp_path / "sheet.png", "Mistakes", len(mistakes), mistakes)
    assert len(boxes) == 6
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
