"""IBSI's features of one tile or volume, voxel by voxel, as its manual writes them."""

from collections import Counter
from itertools import product

import numpy as np
from scipy import ndimage, stats


def neighbours(ndim):
    return [step for step in product((-1, 0, 1), repeat=ndim) if any(step)]


def directions(ndim):
    return [step for step in neighbours(ndim) if step > (0,) * ndim]


def moved(at, step, times=1):
    return tuple(a + times * b for a, b in zip(at, step, strict=True))


def voxels(levels):
    """Levels count from 1, and 0 is outside."""
    return {tuple(at): int(levels[tuple(at)]) for at in np.argwhere(levels).tolist()}


def size_features(items, pixels):
    """17 features of (level, size) items."""
    cells = Counter(items)
    (i, j), c = np.array(list(cells), float).T, np.array(list(cells.values()), float)
    p, n = c / c.sum(), c.sum()
    weights = [j**-2, j**2, i**-2, i**2, (i * j) ** -2, (i / j) ** 2, (j / i) ** 2, (i * j) ** 2]
    rows, columns = (sum(v**2 for v in Counter(k).values()) for k in zip(*items, strict=True))
    return [
        *(p @ weight for weight in weights),
        *(rows / n, rows / n**2, columns / n, columns / n**2, n / pixels),
        *(p @ (i - p @ i) ** 2, p @ (j - p @ j) ** 2, stats.entropy(p, base=2), p @ p),
    ]


def glrlm(levels, merge=False):
    at, found = voxels(levels), []
    for step in directions(levels.ndim):
        found.append([])
        for start, level in at.items():
            if at.get(moved(start, step, -1)) != level:
                length = next(k for k in range(1, 10**6) if at.get(moved(start, step, k)) != level)
                found[-1].append((level, length))
    if merge:
        return size_features([run for runs in found for run in runs], len(at) * len(found))[:16]
    return np.mean([size_features(runs, len(at))[:16] for runs in found], axis=0)


def zones(levels):
    for level in np.unique(levels[levels > 0]).tolist():
        labels, count = ndimage.label(levels == level, np.ones((3,) * levels.ndim))
        yield from ((level, labels == k + 1) for k in range(count))


def glszm(levels):
    items = [(level, zone.sum()) for level, zone in zones(levels)]
    return size_features(items, np.count_nonzero(levels))[:16]


def gldzm(levels, outline=None):
    inside = np.pad(levels > 0 if outline is None else outline, 1)
    depths = ndimage.distance_transform_cdt(inside, "taxicab")[(slice(1, -1),) * levels.ndim]
    items = [(level, depths[zone].min()) for level, zone in zones(levels)]
    return size_features(items, np.count_nonzero(levels))[:16]


def surroundings(levels):
    at = voxels(levels)
    for place, level in at.items():
        around = (at.get(moved(place, step)) for step in neighbours(levels.ndim))
        yield level, list(filter(None, around))


def ngldm(levels):
    items = [(level, 1 + around.count(level)) for level, around in surroundings(levels)]
    return size_features(items, len(items))


def ngtdm(levels):
    n, s = Counter(), Counter()
    for level, around in surroundings(levels):
        if around:
            n[level] += 1
            s[level] += abs(level - np.mean(around))
    i, count = np.array(list(n), float), n.total()
    p, s = np.array(list(n.values())) / count, np.array([s[level] for level in n])
    gap, both, ps = i[:, None] - i, p[:, None] + p, p * s
    if len(i) == 1:
        return [1e6, 0, 0, 0, 0]
    return [
        1 / ps.sum(),
        (np.outer(p, p) * gap**2).sum() / (len(i) * (len(i) - 1)) * s.sum() / count,
        ps.sum() / abs((i * p)[:, None] - i * p).sum(),
        (abs(gap) * (ps[:, None] + ps) / both).sum() / count,
        (both * gap**2).sum() / s.sum(),
    ]


def pair_matrices(levels, distance=1):
    at, size = voxels(levels), levels.max()
    for step in directions(levels.ndim):
        matrix = np.zeros((size, size))
        for place, level in at.items():
            if other := at.get(moved(place, step, distance)):
                matrix[level - 1, other - 1] += 1
        yield matrix + matrix.T


def statistics(values):
    values = values.astype(float)
    low, p10, p25, median, p75, p90, high = np.percentile(values, [0, 10, 25, 50, 75, 90, 100])
    robust, mean = values[(values >= p10) & (values <= p90)], values.mean()
    return [
        *(mean, values.var(), stats.skew(values), stats.kurtosis(values)),
        *(median, low, p10, p90, high, p75 - p25, high - low),
        *(abs(values - mean).mean(), abs(robust - robust.mean()).mean()),
        *(abs(values - median).mean(), values.std() / mean, (p75 - p25) / (p75 + p25)),
        *(values @ values, np.sqrt(values @ values / len(values))),
    ]


def firstorder(values, levels, top):
    counts, of_levels = np.bincount(levels, minlength=top + 1)[1:], statistics(levels)
    mode = min(np.flatnonzero(counts == counts.max()) + 1, key=lambda k: abs(k - levels.mean()))
    rises, p = np.gradient(counts), counts / counts.sum()
    return [
        *statistics(values),
        *(*of_levels[:9], mode, *of_levels[9:16], stats.entropy(p, base=2), p @ p),
        *(rises.max(), rises.argmax() + 1, rises.min(), rises.argmin() + 1),
    ]
