"""The definitions, written slowly and plainly. Nothing here uses gputex."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, product

import numpy as np
from scipy import ndimage

SQUARE = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
DIRECTIONS = [(0, 1), (-1, 1), (-1, 0), (-1, -1)]
OPTIMAL = """
    00000000 00000001 00000011 00000111 00001111 00011111 00111111 01111111 11111111 00000155
    11111115 00000555 11111155 00001555 11111555 00005555 00015555 11115555 00055555 00155555
    11155555 11555555 15555555 55555555
""".split()  # noqa: SIM905
OLTP_LABELS = {
    text[k:] + text[:k]: label
    for label, ring in enumerate(OPTIMAL)
    for text in (ring, ring[::-1])
    for k in range(8)
}
LTP_CLASSES = [(low, high) for low in range(9) for high in range(9 - low)]


def changes(ring):
    return sum(ring[k] != ring[k - 1] for k in range(len(ring)))


def as_number(digits, base=2):
    return sum(int(digit) * base**k for k, digit in enumerate(digits))


def riu2(bits):
    return sum(bits) if changes(bits) <= 2 else len(bits) + 1


def uniform_codes(points):
    arcs = (
        [(k - s) % points < n for k in range(points)]
        for s in range(points)
        for n in range(points + 1)
    )
    return sorted({as_number(arc) for arc in arcs})


def binary_label(name, bits, codes):
    if name == "lbp":
        return as_number(bits)
    if name == "riu2":
        return riu2(bits)
    return codes.index(as_number(bits)) + 1 if changes(bits) <= 2 else 0


def ternary_label(name, c, ring, sigma="0.05", threshold="5", zero="0"):
    if name == "ts":
        return as_number([(n >= c) + (n > c) for n in ring], 3)
    if name == "oltp":
        band = Fraction(sigma) * abs(c - Fraction(zero))
        text = "".join("0" if n < c - band else "5" if n > c + band else "1" for n in ring)
        return OLTP_LABELS.get(text, 24)
    t = Fraction(threshold)
    digits = [0 if n <= c - t else 2 if n >= c + t else 1 for n in ring]
    return LTP_CLASSES.index((digits.count(0), digits.count(2))) if changes(digits) <= 3 else 45


def circle(points, radius):
    """Each point's corners and weights, with the point rounded to five decimals."""
    taps = []
    for p in range(points):
        angle = 2 * math.pi * p / points
        y, x = (Fraction(f"{radius * v:.5f}") for v in (-math.sin(angle), math.cos(angle)))
        corners = product({math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)})
        taps.append([(i, j, (1 - abs(i - y)) * (1 - abs(j - x))) for i, j in corners])
    return taps


def samples(values, y, x, taps):
    return [sum(weight * values[y + i][x + j] for i, j, weight in point) for point in taps]


def exact(image):
    rows = np.nan_to_num(image.astype(np.float64)).tolist()
    return [[int(v) if v.is_integer() else Fraction(v) for v in row] for row in rows]


def mean(values):
    return Fraction(sum(values), max(len(values), 1))


def labels(image, spec, mask=None):
    """The label image, with -1 where a label does not count."""
    name, *settings = spec.split(":")
    options = dict(setting.split("=") for setting in settings)
    usable = ~np.isnan(image.astype(float)) & (True if mask is None else mask != 0)
    values = exact(image)
    points, radius = int(options.get("points", 8)), float(options.get("radius", 1))
    reach = {"gray": 0, "mrelbp": int(radius * 1.5)}.get(name, math.ceil(radius))

    def places(r):
        grid = product(range(r, image.shape[0] - r), range(r, image.shape[1] - r))
        return [(y, x) for y, x in grid if usable[y - r : y + r + 1, x - r : x + r + 1].all()]

    known = [values[y][x] for y, x in places(0)]
    if name == "gray":
        ends = min(known, default=0), max(known, default=0)
        if "range" not in options and image.itemsize == 1:
            ends = {"b": (0, 1), "u": (0, 255), "i": (-128, 127)}[image.dtype.kind]
        low, high = Fraction(options.get("low", ends[0])), Fraction(options.get("high", ends[1]))
        levels = int(options.get("levels", 256))

        def label(y, x):
            share = (values[y][x] - low) / (high - low) if high > low else 0
            return min(max(math.floor(share * levels), 0), levels - 1)

    elif name in ("oltp", "ltp", "ts"):

        def label(y, x):
            ring = [values[y + i][x + j] for i, j in SQUARE]
            return ternary_label(name, values[y][x], ring, **options)

    elif name == "clbp":
        taps = circle(points, radius)
        gaps = {
            (y, x): [s - values[y][x] for s in samples(values, y, x, taps)]
            for y, x in places(reach)
        }
        size, middle = mean([abs(d) for ring in gaps.values() for d in ring]), mean(known)

        def label(y, x):
            signs, sizes = [d >= 0 for d in gaps[y, x]], [abs(d) >= size for d in gaps[y, x]]
            return (riu2(signs) * (points + 2) + riu2(sizes)) * 2 + (values[y][x] >= middle)

    elif name == "mrelbp":
        r, plain = int(radius), np.nan_to_num(image.astype(float))
        centre, outer, inner = (
            exact(ndimage.median_filter(plain, k)) for k in (3, r + 1, max(r - 1, 3))
        )
        middle = mean([centre[y][x] for y, x in places(1)])
        outer_taps, inner_taps = circle(8, r), circle(8, r - 2)

        def label(y, x):
            ring, before = samples(outer, y, x, outer_taps), samples(inner, y, x, inner_taps)
            bright = riu2([8 * s >= sum(ring) for s in ring])
            radial = riu2([a >= b for a, b in zip(ring, before, strict=True)])
            return (bright * 10 + radial) * 2 + (centre[y][x] >= middle)

    else:
        taps = circle(points, radius) if options else [[(i, j, 1)] for i, j in SQUARE]
        codes = uniform_codes(points)

        def label(y, x):
            return binary_label(
                name, [s >= values[y][x] for s in samples(values, y, x, taps)], codes
            )

    out = np.full(np.subtract(image.shape, 2 * reach), -1, np.int64)
    for y, x in places(reach):
        out[y - reach, x - reach] = label(y, x)
    return out


def cooccurrence(labels, levels, offset, symmetric=True):
    matrix = np.zeros((levels, levels), np.int64)
    for (y, x), first in np.ndenumerate(labels):
        i, j = y + offset[0], x + offset[1]
        if 0 <= i < labels.shape[0] and 0 <= j < labels.shape[1] and min(first, labels[i, j]) >= 0:
            matrix[first, labels[i, j]] += 1
    return matrix + matrix.T if symmetric else matrix


def haralick(matrix, names):
    """The named features of one matrix, each from its textbook formula."""
    if not matrix.any():
        return [math.nan] * len(names)
    i, j = np.nonzero(matrix)
    counts = matrix[i, j]
    p, d, n = counts / counts.sum(), abs(i - j), len(matrix)

    def expect(values):
        return (counts * values).sum() / counts.sum()

    def entropy(keys):
        shares = Counter()
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            shares[key] += count
        return -sum(c / counts.sum() * math.log2(c / counts.sum()) for c in shares.values())

    x, y = i - expect(i), j - expect(j)
    spread = math.sqrt(expect(x**2) * expect(y**2))
    px, py = matrix.sum(1)[i] / counts.sum(), matrix.sum(0)[j] / counts.sum()
    hx, hy, hxy = entropy(i), entropy(j), entropy(i * n + j)
    shared = -expect(np.log2(px * py)) - hxy
    values = {
        "asm": expect(p),
        "energy": math.sqrt(expect(p)),
        "idm": expect(1 / (1 + d**2)),
        "contrast": expect(d**2),
        "correlation": expect(x * y) / spread if spread else 1,
        "entropy": hxy,
        "variance": expect(x**2),
        "sum_average": expect(i + j),
        "sum_entropy": entropy(i + j),
        "difference_entropy": entropy(d),
        "inertia": expect(d**2),
        "cluster_shade": expect((x + y) ** 3),
        "cluster_prominence": expect((x + y) ** 4),
        "joint_maximum": p.max(),
        "joint_average": expect(i),
        "difference_average": expect(d),
        "difference_variance": expect((d - expect(d)) ** 2),
        "sum_variance": expect((x + y) ** 2),
        "dissimilarity": expect(d),
        "inverse_difference": expect(1 / (1 + d)),
        "inverse_difference_normalized": expect(1 / (1 + d / n)),
        "idm_normalized": expect(1 / (1 + (d / n) ** 2)),
        "inverse_variance": expect((d > 0) / np.maximum(d, 1) ** 2),
        "autocorrelation": expect(i * j),
        "cluster_tendency": expect((x + y) ** 2),
        "information_correlation_1": -shared / max(hx, hy) if max(hx, hy) else 0,
        "information_correlation_2": math.sqrt(1 - math.exp(-2 * shared)) if shared > 1e-12 else 0,
    }
    return [values[name] for name in names]


def texture_units(image):
    values = exact(image)
    grid = product(range(1, image.shape[0] - 1), range(1, image.shape[1] - 1))
    rings = ((values[y][x], [values[y + i][x + j] for i, j in SQUARE]) for y, x in grid)
    return [[(n >= c) + (n > c) for n in ring] for c, ring in rings]


def spectrum(image):
    units = texture_units(image)
    codes = [[as_number(unit[j:] + unit[:j], 3) for unit in units] for j in range(8)]
    s = [np.bincount(each, minlength=6561) / len(units) for each in codes]

    def apart(a, b):
        return abs(s[a] - s[b]).sum() / 2

    def sides(*both):
        return np.mean([math.prod(4 - len({u[k] for k in side}) for side in both) for u in units])

    return [
        100 * (1 - sum(abs(s[0][i] - s[0][3281 + i]) for i in range(3280))),
        100 * (1 - np.mean([apart(j, j + 4) for j in range(4)])),
        100 * (1 - np.mean([apart(a, b) for a, b in combinations(range(4), 2)])),
        sides((0, 1, 2), (4, 5, 6)),
        sides((2, 3, 4), (6, 7, 0)),
        sides((7, 0, 1), (3, 4, 5)),
        sides((1, 2, 3), (5, 6, 7)),
        np.mean([sum(u[k] == u[k + 4] for k in range(4)) ** 2 for u in units]),
    ]


def cross_diagonal(image, turn):
    matrix = np.zeros((81, 81), np.int64)
    for unit in texture_units(image):
        ring = unit[2 * turn :] + unit[: 2 * turn]
        matrix[as_number(ring[1::2], 3), as_number(ring[::2], 3)] += 1
    return matrix
