"""Looking up the fields of a DICOM file, or of one of its frames."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_description, keyword_dict
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue

from gputex.files.read import medical
from gputex.files.read.errors import UnusableError

# The sequences in which an enhanced file keeps the fields that a classic one has at its top.
_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
    *("PixelValueTransformationSequence", "FrameContentSequence", "MRImageFrameTypeSequence"),
    *("MREchoSequence", "MRDiffusionSequence", "DiffusionGradientDirectionSequence"),
    *("CardiacSynchronizationSequence", "FramePixelDataPropertiesSequence"),
    "DetectorInformationSequence",
)


class Fields:
    """The fields of a dataset and of the groups in it, over those of ``outer``."""

    def __init__(self, dataset: Dataset, outer: "Fields | None" = None) -> None:
        self._owners: dict[int, Dataset] = dict(outer._owners) if outer else {}
        self._add(dataset)

    def _add(self, dataset: Dataset) -> None:
        own = dict.fromkeys(map(int, dataset.keys()), dataset)
        self._owners |= own
        for group in _GROUPS:
            if keyword_dict[group] in own and (items := self.get(group)):
                self._add(items[0])

    def owner(self, keyword: str) -> Dataset | None:
        """Return the innermost dataset that has the field."""
        return self._owners.get(keyword_dict[keyword])

    def get(self, keyword: str) -> Any:
        """Return a field's value, or None."""
        owner = self.owner(keyword)
        return None if owner is None else owner[keyword_dict[keyword]].value

    def values(self, keyword: str) -> tuple[Any, ...]:
        value = self.get(keyword)
        if value is None or value == "":
            return ()
        return tuple(value) if isinstance(value, MultiValue | list) else (value,)

    def words(self, keyword: str) -> tuple[str, ...]:
        return tuple(map(str, self.values(keyword)))

    def numbers(self, keyword: str, count: int | None = None) -> tuple[float, ...]:
        """Return a field's finite numbers, or none if it is not sound."""
        try:
            found = tuple(map(float, self.values(keyword)))
        except (TypeError, ValueError, BytesLengthException):
            return ()
        return found if count in (None, len(found)) and all(map(math.isfinite, found)) else ()

    def number(self, keyword: str, default: float) -> float:
        """Return a number that the pixels' values depend on. One that is not sound is refused."""
        if found := self.numbers(keyword):
            return found[0]
        if self.get(keyword) in (None, ""):
            return default
        raise UnusableError(f"has a {dictionary_description(keyword)} that is not a number.")


@contextmanager
def quietly() -> Iterator[None]:
    """Keep what pydicom says, which may quote any field, out of messages and logs."""
    logger = logging.getLogger("pydicom")
    with medical.discreetly():
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was_disabled
