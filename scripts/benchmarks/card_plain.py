"""The steps of ``scripts/gpu_check`` that time gputex beside plain CuPy.

Plain CuPy needs many times its input in memory, so it is timed on less, and compared by rate.
"""

from functools import partial
from typing import Any

import numpy as np

import gputex
from gputex.backends import select
from gputex.backends.block import Block
from gputex.backends.cuda.prepared import MAGNITUDES, Prepared
from gputex.core.arrays import Array
from gputex.descriptors.feature import Spec
from gputex.patterns import parse_pattern
from scripts.benchmarks import inputs, plain, plain_features, zones
from scripts.benchmarks.card_bench import GLCM, WINDOW, Bench, Function, Rows, Skipped, job, same
from scripts.benchmarks.rows import Row, Target


def beside_plain(name: str, rate: float, plain_rate: float, unit: str = "pixels") -> Row:
    target = Target(rate / plain_rate, 10, "× plain CuPy")
    return Row(name, rate, unit, {"plain CuPy": plain_rate}, target=target)


def building_blocks(bench: Bench) -> Rows:
    """Labels, filters, counts and maps."""

    def median(tiles: Array, device: str = "cuda") -> Array:
        with select(device, tiles) as backend:
            return backend.counting.median(tiles, 3)

    def magnitudes(tiles: Array, device: str = "cuda") -> Array:
        rule: Any = parse_pattern("clbp:points=8:radius=1").parts[0].rule(tiles.dtype)
        backend: Any = select(device, tiles)
        if device == "cpu":
            return backend.counting.magnitudes(Block(tiles), rule, np.ones(len(tiles)))[0]
        return Prepared(backend.card, Block(tiles)).inputs(rule).stats[MAGNITUDES]

    def masked(tiles: Array, device: str = "cuda") -> Array:
        return gputex.encode(tiles, "oltp", mask=tiles > 20, device=device)

    def of_circles(tiles: Array, device: str = "cuda") -> Array:
        feature = gputex.GLCM(of=gputex.RIU2(8, 1), only=["asm", "contrast", "entropy"])
        return gputex.features(tiles, feature, device=device)

    few, some = bench.stack(64, bench.size // 32)
    cases: list[tuple[str, Function, Function]] = [
        ("oltp labels", job(gputex.encode, "oltp"), plain.oltp),
        (
            "circle labels",
            job(gputex.encode, "riu2:points=8:radius=1"),
            lambda tiles: plain.riu2(tiles, 8, 1),
        ),
        (
            "ulbp counts",
            job(gputex.histogram, "ulbp"),
            lambda tiles: plain.histogram(plain.ulbp(tiles), 59),
        ),
        ("median filter", median, lambda tiles: plain.median(tiles, 3)),
        ("mean magnitudes", magnitudes, lambda tiles: plain.magnitudes(tiles, 8, 1)),
        ("masked labels", masked, lambda tiles: plain.masked(plain.oltp(tiles), tiles > 20, 25)),
        (
            "glcm of circle labels",
            of_circles,
            lambda tiles: plain.haralick(plain.riu2(tiles, 8, 1), 10),
        ),
        (
            "co-occurrence matrices",
            job(gputex.cooccurrence, "gray:levels=8"),
            lambda tiles: plain.cooccurrence(tiles >> 5, 8),
        ),
    ]
    for name, ours, theirs in cases:
        same(theirs(some[: len(few)]), ours(few, device="cpu"))
        plain_rate = some.size / bench.seconds(partial(theirs, some))
        yield beside_plain(name, bench.rate(ours, 64), plain_rate)

    host = inputs.textures(1, bench.side(2048))[0]
    image, patch = bench.cupy.asarray(host), np.s_[:128, :128]
    maps: list[tuple[str, str, Function, Array]] = [
        ("map of entropies", f"{GLCM}:only=asm+contrast+entropy", plain.window_map, image[patch]),
        ("map of contrast", f"{GLCM}:only=contrast", plain.contrast_map, image),
        ("map of histograms", "gray:levels=32", plain.histogram_map, image),
    ]
    for name, spec, theirs, share in maps:
        ours = job(gputex.feature_map, spec, window=WINDOW)
        expected = ours(host[patch], device="cpu")
        same(ours(image[patch]), expected)
        same(theirs(image[patch], 32, WINDOW), expected)
        times = bench.race({"": partial(ours, image), name: partial(theirs, share, 32, WINDOW)})
        yield beside_plain(name, image.size / times[""], share.size / times[name], "windows")


def every_feature(bench: Bench) -> Rows:
    """Plain CuPy often gives only some of a feature's columns, while gputex is timed on all."""
    zones.substitute_if_missing()
    few, many = bench.stack(64, bench.size // 8)
    some = many[: max(1, len(many) // 16)]
    for name in Spec.registry:
        version = plain_features.VERSIONS.get(name)
        spec = version.spec if version else name
        ours, title = job(gputex.features, spec), f"{spec}, 64×64"
        rate = len(many) / bench.seconds(bench.checked(ours, few, many))
        if version is None:
            yield Row(title, rate, "tiles")
            yield Skipped(f"{name} beside plain CuPy", "no plain version is written")
            continue
        expected = ours(few[: min(4, len(some))], device="cpu")[:, version.columns]
        same(version.compute(some[: len(expected)]), expected)
        seconds = bench.seconds(partial(version.compute, some))
        yield beside_plain(title, rate, len(some) / seconds, "tiles")
