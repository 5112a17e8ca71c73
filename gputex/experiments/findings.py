"""What an experiment found: its tables, figures and verdicts, and how it was run."""

from dataclasses import dataclass, field

import pyarrow as pa

from gputex.experiments.claims import Claim, Verdict
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Table


@dataclass
class Findings:
    """All that a report shows."""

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
    remarks: list[str] = field(default_factory=list)
    """What helps in reading the results, but is no claim of the paper's."""

    @property
    def tables(self) -> dict[str, pa.Table]:
        """Each table by name, with a row for each cell."""
        return {name: table.to_arrow() for name, table in self.measurements.items()}

    @property
    def measurements(self) -> dict[str, Table]:
        """Each table by name, with every repeat's values."""
        return {part.name: part for part in self.parts if isinstance(part, Table)}

    def tally(self) -> str:
        """Return how many claims met each verdict, as a sentence."""
        verdicts = [claim.verdict for claim in self.claims]
        headings = {
            Verdict.HOLDS: "Hold under every reading",
            Verdict.SOME: "Under some",
            Verdict.CLOSE: "Too close to call",
            Verdict.FAILS: "Fail",
            Verdict.UNTESTED: "Not tested",
        }
        counts = [
            f"{text}: {verdicts.count(verdict)}."
            for verdict, text in headings.items()
            if verdict in verdicts or verdict is not Verdict.UNTESTED
        ]
        return " ".join([f"{len(verdicts)} claims on these scans.", *counts])
