"""The functions of tile stacks: the targets, and then one factor varied at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import gputex
from scripts.benchmarks import peers
from scripts.benchmarks.inputs import Input, Sample
from scripts.benchmarks.job import Effort, Job, Peer, Work, close, on
from scripts.benchmarks.rows import Row, Target, race, stopwatch
from tests import reference

BASE = Input()
ONE_TILE, MANY_TILES, ONE_IMAGE = Input(1, 32), Input(100_000, 32), Input(1, 8192)
KINDS = (
    Input(dtype="uint16"),
    Input(dtype="float32"),
    Input(content="noise"),
    Input(content="flat"),
    Input(masked=True),
    Input(strided=True),
)
COLUMNS = [0, 3, 2]
"""Where the features that the peers return are among our 13."""


def ours(function: Callable[..., Any], spec: str, threads: int = 1, **options: Any) -> Work:
    return lambda s: function(s.pixels, spec, mask=s.mask, device="cpu", threads=threads, **options)


def same_haralick(found: np.ndarray, theirs: np.ndarray) -> None:
    close(found[..., COLUMNS], theirs)


def check_labels(spec: str, sample: Sample) -> None:
    """Against the definition, for patterns that no peer has, on a patch of the first tile."""
    where = np.s_[4:16, 4:16]
    mask = None if sample.mask is None else sample.mask[where]
    labels = ours(gputex.encode, spec)(sample.cut(8, 256))
    size = gputex.patterns.parse_pattern(spec).size
    expected = np.asarray(reference.labels(sample.pixels[0][where], spec, mask))
    found = labels[0, 4:14, 4:14]
    close(found[found < size], expected[found < size])
    counts = [np.bincount(tile.ravel(), minlength=size)[:size] for tile in labels]
    close(ours(gputex.histogram, spec)(sample.cut(8, 256)), counts)


def encode(spec: str, source: Input) -> Job:
    peer = Peer("scikit-image", lambda s: list(map(peers.skimage_ulbp, s.pixels)), None)
    check = partial(check_labels, spec)
    return Job(f"encode {spec}", source, ours(gputex.encode, spec), [peer], check)


def histogram(spec: str, source: Input) -> Job:
    peer = Peer("scikit-image", partial(peers.histograms, label=peers.skimage_ulbp, bins=59), None)
    check = partial(check_labels, spec)
    return Job(f"histogram {spec}", source, ours(gputex.histogram, spec), [peer], check)


def circle(points: int, radius: int, source: Input) -> Job:
    def agree(found: np.ndarray, theirs: np.ndarray) -> None:
        moved = np.abs(found - theirs).sum() / 2 / found.sum()
        assert moved < 0.03, f"{moved:.1%} of the labels differ, more than rounded ties explain"

    ring: dict[str, Any] = {"points": points, "radius": radius}
    labellers = {
        "scikit-image": partial(peers.skimage_lbp, method="uniform", **ring),
        "fastlbp": partial(peers.fastlbp_riu2, **ring),
    }
    rivals = [
        Peer(name, partial(peers.histograms, label=label, bins=points + 2), agree)
        for name, label in labellers.items()
    ]
    spec = f"riu2:points={points}:radius={radius}"
    return Job(f"histogram {spec}", source, ours(gputex.histogram, spec), rivals)


def lbpv(source: Input) -> Job:
    def loop(sample: Sample) -> list[np.ndarray]:
        from skimage.feature import local_binary_pattern

        found = []
        for tile in sample.pixels:
            weights = np.nan_to_num(local_binary_pattern(tile, 8, 1, "var")[1:-1, 1:-1])
            counts = np.bincount(
                peers.skimage_lbp(tile, 8, 1, "uniform").ravel(), weights.ravel(), 10
            )
            found.append(counts / counts.sum())
        return found

    def agree(found: np.ndarray, theirs: np.ndarray) -> None:
        assert np.abs(found - theirs).sum(1).mean() < 0.05, "more than rounded ties explain"

    return Job(
        "features lbpv", source, ours(gputex.features, "lbpv"), [Peer("scikit-image", loop, agree)]
    )


def ulbpm(source: Input) -> Job:
    def check(sample: Sample) -> None:
        """mahotas on our labels, since scikit-image samples a circle and ulbp a square."""
        some = sample.cut(8, 256)
        labels = (ours(gputex.encode, "ulbp")(some) + 1) % 60  # masked pixels become 0
        if peers.usable("mahotas"):
            same_haralick(run(some), np.array([peers.mahotas_haralick(x, True) for x in labels]))

    run = ours(gputex.features, "ulbpm")
    peer = Peer("scikit-image + mahotas", peers.mahotas_ulbpm, None, tiles=40)
    return Job("features ulbpm", source, run, [peer], check)


def glcm(levels: int, source: Input) -> Job:
    loops = {"mahotas": peers.mahotas_glcm, "flash-radiomics": peers.flash_glcm}
    if source.content != "flat":  # nyxus gives a flat object no features
        loops["nyxus"] = peers.nyxus_glcm
    rivals = [
        Peer(name, partial(loop, levels=levels), same_haralick, tiles=2000 // levels + 10)
        for name, loop in loops.items()
    ]
    spec = f"glcm:levels={levels}"
    own = "" if source.dtype == "uint8" else ":range=tile"  # as peers bin
    return Job(f"features {spec}", source, ours(gputex.features, spec + own), rivals)


def cooccurrence(levels: int, source: Input) -> Job:
    def agree(found: np.ndarray, theirs: np.ndarray) -> None:
        close(found, theirs[:, :, :, 0].transpose(0, 3, 1, 2))

    peer = Peer("scikit-image", partial(peers.skimage_matrices, levels=levels), agree, side=4096)
    spec = f"gray:levels={levels}"
    return Job(f"cooccurrence {spec}", source, ours(gputex.cooccurrence, spec), [peer])


def haralick(source: Input) -> Job:
    def agree(found: np.ndarray, theirs: np.ndarray) -> None:
        close(found * [1, 1, 1, 1, 1, np.log(2)], theirs)  # its entropy is in nats

    run = ours(
        gputex.haralick, "gray:levels=32", names="asm+contrast+idm+correlation+variance+entropy"
    )
    peer = Peer("scikit-image", partial(peers.skimage_properties, levels=32), agree, side=4096)
    return Job("haralick gray:levels=32, scikit-image's six", source, run, [peer])


def jobs() -> Iterator[Job]:
    for job, target in [
        (histogram("ulbp", BASE), 50),
        (histogram("oltp", BASE), 35),
        (ulbpm(BASE), 25),
        (glcm(32, BASE), 15),
        (glcm(256, BASE), 25),
        (circle(8, 1, BASE), 10),
        (circle(24, 3, BASE), 10),
        (lbpv(BASE), 2),
        (histogram("oltp", ONE_TILE), 1),
        (glcm(32, ONE_TILE), 1),
        (cooccurrence(32, ONE_TILE), 1),
    ]:
        yield replace(job, times_first_peer=target)
    for source in (MANY_TILES, ONE_IMAGE, *KINDS):
        yield from (histogram("oltp", source), ulbpm(source), glcm(32, source))
    for source in (BASE, ONE_IMAGE):
        yield from (encode("ulbp", source), cooccurrence(32, source), haralick(source))
    yield from (encode("ulbp", ONE_TILE), haralick(ONE_TILE), ulbpm(ONE_TILE), lbpv(ONE_TILE))
    yield from (circle(8, 1, ONE_TILE), circle(24, 3, ONE_TILE), glcm(256, ONE_TILE))
    yield from (encode("oltp", BASE), cooccurrence(256, Input(100)))
    for spec in ("ltp", "ts", "clbp", "mrelbp", "ulbpf", "oltpm", "cdtm", "spectrum"):
        yield Job(f"features {spec}", Input(500), ours(gputex.features, spec))
    yield Job(
        "features glcm, all 27", Input(500), ours(gputex.features, "glcm:levels=32:full=true")
    )


def two_threads(spec: str, effort: Effort) -> Row:
    source = Input(20_000).scaled(effort.scale)
    sample = source.make()
    calls = {str(n): partial(ours(gputex.features, spec, n), sample) for n in (1, 2)}
    np.testing.assert_array_equal(calls["1"](), calls["2"]())
    seconds = race(calls, stopwatch(), effort.repeats)
    target = Target(seconds["1"] / seconds["2"], 1.7, "× one thread")
    return Row(
        f"two threads: {spec}, {source}", source.count / seconds["2"], "tiles", target=target
    )


def two_threads_map(spec: str, effort: Effort) -> Row:
    source = Input(1, 1024).scaled(effort.scale)
    (image,) = source.make().pixels
    run = partial(gputex.feature_map, image, spec, device="cpu")
    seconds = race({str(n): partial(run, threads=n) for n in (1, 2)}, stopwatch(), 2)
    target = Target(seconds["1"] / seconds["2"], 1.7, "× one thread")
    name = f"two threads: feature_map {spec}, {source}"
    return Row(name, image.size / seconds["2"], "windows", target=target)


def ten_times(spec: str, grows: str, effort: Effort) -> Row:
    """Ten times the tiles, or one image ten times as tall."""
    small = (BASE if grows == "tiles" else Input(1, 1024)).scaled(effort.scale).make()
    large = Sample(np.concatenate([small.pixels] * 10, axis=0 if grows == "tiles" else 1))
    run = ours(gputex.features, spec)
    seconds = effort.race({"small": on(run, small), "large": on(run, large)})
    target = Target(seconds["large"] / seconds["small"], 11, "× the time", at_most=True)
    rate = large.pixels.size / seconds["large"]
    return Row(f"ten times the {grows}: {spec}", rate, "pixels", target=target)


def slowest_kind(spec: str, effort: Effort) -> Row:
    """Time the slowest of 16-bit, float and masked tiles against 8-bit ones."""
    calls, source = {}, BASE.scaled(effort.scale)
    for kind, top in (("uint8", 255), ("uint16", 65535), ("float32", 1), ("masked", 255)):
        tiles = replace(source, masked=True) if kind == "masked" else replace(source, dtype=kind)
        text = f"{spec}:low=0:high={top}" if "levels" in spec else spec
        calls[kind] = on(ours(gputex.features, text), tiles.make())
    seconds = effort.race(calls)
    plain, worst = seconds.pop("uint8"), max(seconds, key=seconds.__getitem__)
    target = Target(seconds[worst] / plain, 2, "× the time of 8-bit", at_most=True)
    name = f"{spec}, the slowest of 16-bit, float and masked ({worst})"
    return Row(name, source.count / seconds[worst], "tiles", target=target)


def scaling() -> Iterator[tuple[str, Callable[[Effort], Row]]]:
    for spec in ("oltp", "ulbpm", "glcm:levels=32"):
        yield f"slowest kind of pixel: {spec}", partial(slowest_kind, spec)
    yield "two threads: oltp,ulbpm", partial(two_threads, "oltp,ulbpm")
    yield "two threads: feature_map", partial(two_threads_map, "glcm:levels=32")
    for grows, spec in (
        ("tiles", "oltp,ulbpm"),
        ("image", "oltp,ulbpm"),
        ("image", "ibsi:levels=32"),
    ):
        yield f"ten times the {grows}: {spec}", partial(ten_times, spec, grows)
