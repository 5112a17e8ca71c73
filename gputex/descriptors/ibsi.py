"""All of IBSI's first-order and texture features, from one count."""

from functools import cached_property

from gputex.backends.families import Request
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import formulas
from gputex.descriptors.family import MatrixFeatures
from gputex.descriptors.firstorder import FirstOrder
from gputex.descriptors.sizes import size_features
from gputex.descriptors.tones import TONES
from gputex.patterns.spec import flag, option


@shared_parameters
class IBSI(FirstOrder, name="ibsi"):
    """All of IBSI's first-order and texture features, in the order of its manual.

    136 columns: ``firstorder``, 25 of ``glcm``, ``glrlm``, ``glszm``, ``gldzm``, ``ngtdm`` and
    ``ngldm``. Levels count from 1 in all. ``shape`` is a feature of its own.

    With `width`, here and in ``glcm``, the two ``_normalized`` co-occurrence features take a tile's
    highest level as its number of levels. In 2-D the upper end of ``keep`` sets it instead, so that
    a volume's slices share it, as in IBSI's 2-D values.

    Parameters
    ----------
    {levels, low, high, range, width, of, merge}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> volume = np.arange(-500, 500, dtype=np.int16).reshape(10, 10, 10)
    >>> gputex.features(volume, gputex.IBSI(width=25, low=-1000), ndim=3).shape
    (136,)
    """

    merge: bool = option(flag, default=False, kw_only=True)

    @cached_property
    def _matrices(self) -> dict[str, MatrixFeatures]:
        steps = formulas.steps(formulas.IBSI, True, from_one=True)
        return {
            "glcm": MatrixFeatures(Request("pairs", self.merge, sums=frozenset(steps.sums)), steps),
            "glrlm": size_features("runs", self.merge),
            "glszm": size_features("zones"),
            "gldzm": size_features("distances"),
            "ngtdm": TONES,
            "ngldm": size_features("dependences"),
        }

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return *super().parts, *self._matrices.values()

    @property
    def columns(self) -> list[str]:
        names = {family: part.steps.names for family, part in self._matrices.items()}
        names = {"firstorder": super().columns, **names}
        return [f"{family}_{name}" for family in names for name in names[family]]
