"""The task that classifies samples in the workers, so that their features never leave them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gputex.core.pixels import Pixels
from gputex.descriptors.columns import Columns
from gputex.learning.classify.discriminant import Discriminant
from gputex.learning.common.features import features_of
from gputex.pipeline.rows.form import RowForm
from gputex.pipeline.rows.stats import Rows
from gputex.pipeline.rows.task import RowsTask
from gputex.pipeline.source import Source
from gputex.pipeline.task import Job, Result
from gputex.pipeline.workers.pool import Failed
from gputex.pipeline.workers.worker import Worker
from gputex.texture.channel_ranges import GrayRanges

VERDICT = ["predicted", "confidence", "shows colour"]
"""The number of the class and its probability, both NaN for no data; and 1 or 0."""


class _VerdictColumns(Columns):
    """Measures of which a row holds only the verdict."""

    names = VERDICT
    width = len(VERDICT)


class _VerdictForm(RowForm):
    @cached_property
    def columns(self) -> Columns:
        return _VerdictColumns(RowForm(self.plan, self.features, self.extra).columns)


@dataclass(frozen=True)
class VerdictTask(RowsTask):
    """Classifies images. Rows have the usual keys, and ``VERDICT`` in place of the features."""

    classifier: Discriminant = field(kw_only=True)

    @cached_property
    def form(self) -> RowForm:
        return _VerdictForm(self.plan, self.features, self.extra)

    @cached_property
    def _measuring(self) -> RowsTask:
        return RowsTask(self.plan, self.features, self.extra, self.watched)

    def jobs_of(self, job: Job, source: Source) -> list[Job]:
        return self._measuring.jobs_of(job, source)

    def need(self, job: Job, source: Source) -> int:
        return self._measuring.need(job, source)

    def run(self, jobs: Sequence[Job], worker: Worker) -> Iterator[list[Result]]:
        for results in self._measuring.run(jobs, worker):
            failed = [each for each in results if isinstance(each.outcome, Failed)]
            measured = [each for each in results if not isinstance(each.outcome, Failed)]
            yield failed + self._classified(measured)

    def _classified(self, results: list[Result]) -> list[Result]:
        """Return the results with verdicts for features, from one call to the classifier."""
        if not results:
            return []
        form = self._measuring.form
        data = [result.outcome.data for result in results]
        rows = np.frombuffer(b"".join(data), "<f8").reshape(-1, form.row_bytes // 8)
        keys, values = np.hsplit(rows, [len(form.keys)])
        judged = np.column_stack([keys, self._verdicts(values)]).astype("<f8")
        ends = np.cumsum([len(each) // form.row_bytes for each in data])
        return [
            result._replace(outcome=Rows(own.tobytes(), result.outcome.stats))
            for result, own in zip(results, np.split(judged, ends[:-1]), strict=True)
        ]

    def _verdicts(self, values: np.ndarray) -> np.ndarray:
        """Return the ``VERDICT`` on each row of features."""
        chances = self.classifier.probabilities(values)
        best = np.column_stack([chances.argmax(axis=1), chances.max(axis=1)])
        best[np.isnan(values).all(axis=1)] = np.nan
        return np.column_stack([best, self._shows_colour(values)])

    def _shows_colour(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row, whether its tints' features differ from those of a grey image."""
        if not self.extra:
            return np.zeros(len(values), bool)
        return ~np.isclose(values[:, self.features.width :], self._tints_of_grey).all(axis=1)

    @cached_property
    def _tints_of_grey(self) -> np.ndarray:
        columns = self._measuring.form.columns
        side = columns.features.min_side
        flat = [Pixels(np.zeros((1, side, side), np.uint8))] * 3
        return features_of(flat, columns, GrayRanges(), "cpu")[:, self.features.width :]
