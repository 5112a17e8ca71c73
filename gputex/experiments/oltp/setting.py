"""What every part of the OLTP paper shares: the methods, the readings and the seeds."""

from collections.abc import Iterable, Iterator

import numpy as np

from gputex.core.pixels import is_8_bit
from gputex.descriptors import Feature, Features
from gputex.experiments.choices import Choices
from gputex.experiments.methods import fits, one_feature, own_methods, prepared
from gputex.experiments.oltp.matching import Matcher
from gputex.experiments.results import Run
from gputex.texture.ranges import gray_range


class Setting:
    """The methods are made ready for ``pictures``, and for tiles of side ``tile``."""

    def __init__(
        self, run: Run, choices: Choices, own: Features | None, pictures: np.ndarray, tile: int
    ) -> None:
        steps = choices["steps"]
        self.seed, self.device, self.repeats = run.seed, run.device, steps["repeats"]
        self.readings: dict[str, list[str]] = choices["readings"]
        self.notes: list[str] = []
        threshold = steps["ltp_threshold"]
        if not is_8_bit(pictures.dtype):
            low, high = gray_range(pictures)
            threshold *= (high - low) / 255
        papers = {
            "TS": one_feature("ts"),
            "LBP": one_feature(steps["lbp"]),
            "LTP": one_feature(f"ltp:threshold={threshold:g}"),
            "OLTP": one_feature(f"oltp:sigma={steps['oltp_sigma']}"),
        }
        added = own_methods(own)
        self.own = list(added)
        self.features: dict[str, Feature] = prepared(papers | added, pictures, tile)

    def generators(self, part: str) -> Iterator[np.random.Generator]:
        """One for each repeat. A part draws the same numbers whichever other parts run."""
        for repeat in range(self.repeats):
            yield np.random.default_rng([self.seed, repeat, *part.encode()])

    def matchers(self, papers: Iterable[str], side: int) -> dict[str, Matcher]:
        """Return these methods of the paper, and the user's that fit in samples of this side."""
        names = list(papers)
        for name in self.own:
            if fits(self.features[name], side):
                names.append(name)
            else:
                self.note(f"{name} does not fit in samples of {side}×{side}, so has no row there.")
        return {name: Matcher(self.features[name], self.device) for name in names}

    def note(self, text: str) -> None:
        """Keep something for the report to say, once."""
        if text not in self.notes:
            self.notes.append(text)
