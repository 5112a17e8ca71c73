"""What an experiment returns, and the run that leads to it."""

import time
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from gputex import __version__
from gputex.backends import select
from gputex.experiments import report
from gputex.experiments.choices import Choices, changed_choices
from gputex.experiments.claims import Test, judge
from gputex.experiments.findings import Findings
from gputex.experiments.folder import ClassFolder
from gputex.experiments.measurements import Key
from gputex.experiments.plates import Plates


class Results(Findings):
    """An experiment's outcome. `tables` gives the numbers and `save` writes the report."""

    def summary(self) -> str:
        """Return a few lines for a terminal."""
        return report.summary(self)

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write the HTML report with its tables and figures, and return the report's path.

        Each table is written as CSV and LaTeX, and each figure as PNG and PDF.
        Without ``overwrite``, only an earlier report's unedited files are replaced.
        """
        return report.save(self, Path(folder).expanduser(), overwrite)


class Run:
    """The seed, device and clock of one experiment."""

    def __init__(self, seed: int, device: str) -> None:
        self.seed = seed
        self._start = time.perf_counter()
        # Settle "auto" once, so that the report names the device truly. An experiment is seconds
        # of small calls, which would not pay for compiling.
        self._backend = select(device)
        self.device = self._backend.name

    def facts(self) -> dict[str, str]:
        return {
            "Seed": str(self.seed),
            "Device": self._backend.description,
            "Time to measure": f"{time.perf_counter() - self._start:.1f} s",
            "gputex": __version__,
        }


def beside_paper(
    results: Results,
    plates: Plates,
    printed: Mapping[str, dict[Key, float]],
    tests: Mapping[str, Test],
    remarks: Sequence[str],
) -> Results:
    """Add what the plates were and, unless they were synthetic, the paper's values and claims."""
    results.notes += plates.notes
    results.files = dict(plates.used)
    results.complete = not plates.missing
    results.facts["Choices"] = _choices_text(plates.choices)
    if plates.folder is None:
        results.title += ", on synthetic textures"
    else:
        for name, table in results.measurements.items():
            table.set_printed(printed.get(name, {}))
        results.claims = judge(tests, results.measurements)
        results.remarks = [*remarks, *results.remarks]
    return results


def on_classes(results: Results, folder: ClassFolder, choices: Choices) -> Results:
    """Add what a user's folder was. Nothing measured on it is compared with the paper."""
    results.title += ", on your classes"
    results.notes += folder.notes
    results.complete = folder.complete
    results.facts = folder.facts | results.facts | {"Choices": _choices_text(choices)}
    return results


def _choices_text(choices: Choices) -> str:
    return "; ".join(changed_choices(choices)) or "the defaults"
