"""The right-angle rotations of a separable kernel: 4 in a plane, and 24 in a volume."""

from functools import lru_cache
from itertools import combinations, permutations, product

from gputex.filters.field import Separable


@lru_cache(maxsize=256)
def rotations(kernel: Separable) -> list[Separable]:
    """Return the different rotations, in the order in which they share the most passes."""
    ndim, found = len(kernel), set()
    for axes, flips in product(permutations(range(ndim)), product((False, True), repeat=ndim)):
        swaps = sum(first > second for first, second in combinations(axes, 2))
        if (swaps + sum(flips)) % 2 == 0:  # the others are reflections
            turned = tuple(
                tuple(taps[::-1] if is_flipped else taps for taps in kernel[axis])
                for axis, is_flipped in zip(axes, flips, strict=True)
            )
            found.add(turned)
    return sorted(found, key=lambda turned: turned[::-1])
