"""What an experiment returns: tables, figures, verdicts, and the facts of the run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pyarrow as pa

from gputex import __version__
from gputex.backends import select
from gputex.experiments import report
from gputex.experiments.claims import Claim, Test, Verdict, judge
from gputex.experiments.plates import Plates
from gputex.experiments.tables import Key, Table
from gputex.plotting.papers import Picture


@dataclass
class Results:
    """An experiment's outcome. `tables` gives the numbers and `save` writes the report."""

    name: str
    title: str
    parts: list[Table | Picture] = field(repr=False)
    facts: dict[str, str]
    """Seed, device, time and the like."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know first, such as that scans were missing."""
    headlines: tuple[str, ...] = ()
    """The names of the tables that the summary shows."""
    claims: list[Claim] = field(default_factory=list, repr=False)
    files: dict[str, dict[str, list[str]]] = field(default_factory=dict, repr=False)
    """The scans that were read, by heading of the choices and by texture."""
    complete: bool = True
    """Whether every input was there and could be read."""

    @property
    def tables(self) -> dict[str, pa.Table]:
        """Each table by name, with a row for each cell."""
        return {name: table.to_arrow() for name, table in self.measurements.items()}

    @property
    def measurements(self) -> dict[str, Table]:
        """Each table by name, with every repeat's values."""
        return {part.name: part for part in self.parts if isinstance(part, Table)}

    def tally(self) -> str:
        """How many claims met each verdict, as a sentence."""
        verdicts = [claim.verdict for claim in self.claims]
        words = {
            Verdict.HOLDS: "Claims that hold on these scans",
            Verdict.FAILS: "That do not",
            Verdict.CLOSE: "Too close to call",
            Verdict.UNTESTED: "Not tested",
        }
        return " ".join(
            f"{text}: {verdicts.count(verdict)} of {len(verdicts)}."
            for verdict, text in words.items()
            if verdict in verdicts or verdict is Verdict.HOLDS
        )

    def summary(self) -> str:
        """A few lines for a terminal."""
        return report.summary(self)

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write the HTML report, CSV tables and PNG figures, and return the report's path.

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
) -> Results:
    """Add what the plates were and, unless they were synthetic, the paper's values and claims."""
    results.notes += plates.notes
    results.files = dict(plates.used)
    results.complete = not plates.missing
    results.facts["Choices"] = "; ".join(plates.changed()) or "the defaults"
    if plates.folder is None:
        results.title += ", on synthetic textures"
    else:
        for name, table in results.measurements.items():
            if table.comparable:
                table.paper = printed.get(name, {})
        results.claims = judge(tests, results.measurements)
    return results
