"""A segmentation's recall, overlap and accuracy against a label image."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gputex.files.read import ImageError
from gputex.files.read.page import Page
from gputex.learning.data.strokes import check_same_size, paint_name, read_paints

_MOST_VALUES = 1024


class ClassScore(NamedTuple):
    """How well one class was found. A share of no pixels is NaN."""

    name: str | None
    """None for a value of the truth that no class was paired with."""
    truth: str | None
    """The truth's value for it, or None if it has none."""
    pixels: int
    """How many the truth has."""
    recall: float
    """The share of those that were found."""
    iou: float
    """The pixels that both it and the truth have, over those that either has."""


class Score(NamedTuple):
    accuracy: float
    pixels: int
    pairs: dict[str, str] | None
    """The truth's value for each class, if they had to be matched by overlap."""
    classes: list[ClassScore]
    """Each class in order, and then any values of the truth that are left over."""


class Scorer:
    """Counts how each true value was classified, a band at a time."""

    def __init__(self, truth: Page, shape: tuple[int, int], classes: list[str]) -> None:
        check_same_size(truth, shape)
        read_paints(truth, slice(0, 1))  # a file that holds no labels fails before the work
        self.classes, self.palette, self.channels = classes, truth.palette, truth.channels
        self.path = truth.path
        self.counts: dict[int, np.ndarray] = {}

    def join(self, other: "Scorer") -> "Scorer":
        """Take in the counts of another image."""
        for value, row in other.counts.items():
            self.counts[value] = self.counts.get(value, 0) + row
        return self

    def add(self, paints: np.ndarray, valid: np.ndarray | None, found: np.ndarray) -> None:
        """``found`` holds class numbers, and a larger number where there is no data."""
        count = len(self.classes)
        known = found < count
        if valid is not None:
            known &= valid
        paints = paints[known]
        values = np.unique(paints)
        if len(self.counts.keys() | set(values.tolist())) > _MOST_VALUES:
            raise ImageError(self.path, "has too many values to be an image of classes.")
        pairs = np.searchsorted(values, paints) * count + found[known]
        table = np.bincount(pairs, minlength=len(values) * count).reshape(-1, count)
        for value, row in zip(values.tolist(), table, strict=True):
            self.counts[value] = self.counts.get(value, 0) + row

    def score(self, by_name: bool) -> Score:
        """Pair values with the classes that are named after them, or else by greatest overlap.

        When paired by name, 0 means unlabelled; unless a class has that name, or there is a value
        for each class only if 0 is counted.
        """
        values = sorted(self.counts)
        table = np.array([self.counts[value] for value in values]).reshape(-1, len(self.classes))
        if by_name and (score := self._score_by_name(values, table)):
            return score
        names = self._namings(values)[0]
        columns, matched = linear_sum_assignment(table.T, maximize=True)
        paired = dict(zip(columns.tolist(), matched.tolist(), strict=True))
        pairs = {self.classes[k]: names[row] for k, row in paired.items()}
        return self._score_of(table, names, paired)._replace(pairs=pairs)

    def _score_of(self, table: np.ndarray, names: list[str], paired: dict[int, int]) -> Score:
        """Return the score of ``(values, classes)`` counts, given the row of some classes."""
        classes, right = [], 0
        for k, name in enumerate(self.classes):
            row = paired.get(k)
            hits, true = (0, 0) if row is None else (int(table[row, k]), int(table[row].sum()))
            either = true + int(table[:, k].sum()) - hits
            recall, iou = (hits / count if count else math.nan for count in (true, either))
            classes.append(ClassScore(name, None if row is None else names[row], true, recall, iou))
            right += hits
        for row in sorted({*range(len(names))} - {*paired.values()}):
            classes.append(ClassScore(None, names[row], int(table[row].sum()), 0, 0))
        return Score(right / max(1, int(table.sum())), int(table.sum()), None, classes)

    def _score_by_name(self, values: list[int], table: np.ndarray) -> Score | None:
        """Return the score if each value is the name of a class, or means unlabelled."""
        index = {str(int(n)) if n.isdecimal() else n: k for k, n in enumerate(self.classes)}
        for names in self._namings(values):
            blank = {"0", "#000000"} - index.keys() if len(names) != len(index) else set()
            rows = [row for row, name in enumerate(names) if name not in blank]
            if rows and all(names[row] in index for row in rows):
                kept = [names[row] for row in rows]
                return self._score_of(table[rows], kept, {index[n]: k for k, n in enumerate(kept)})
        return None

    def _namings(self, values: list[int]) -> list[list[str]]:
        """What the values may be called: greys and a palette's have a number and a colour."""
        if (palette := self.palette) is not None:
            colours = [f"#{bytes(palette[value].astype(np.uint8)).hex()}" for value in values]
            return [list(map(str, values)), colours]
        if self.channels == 1:
            return [list(map(str, values))]
        is_colour = any(value != (value & 255) * 0x010101 for value in values)
        colours = [paint_name(value, True) for value in values]
        return [colours] if is_colour else [[str(value & 255) for value in values], colours]
