"""The timed steps of ``scripts/gpu_check``. Every result is first checked against the CPU's."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import gputex
from gputex.backends import select
from gputex.backends.block import Block
from gputex.backends.cuda.prepared import MAGNITUDES, Prepared
from gputex.core.arrays import Array, to_host
from gputex.core.machine import cpu_count
from gputex.learning.classify.recipe import RECIPE
from gputex.patterns import parse_pattern
from scripts.benchmarks import commands, folders, inputs, launches, peers, plain
from scripts.benchmarks.rows import Call, Row, Target, race, stopwatch

Function = Callable[..., Array]
GLCM, WINDOW = "glcm:levels=32", 15
TEXTURES = ("textured", "flat")
FAMILY_KERNELS = "extents + quantise + neighbours + distances + zones + family_sums + statistics"


def job(function: Function, spec: str, **options: Any) -> Function:
    return lambda tiles, **more: function(tiles, spec, **options, **more)


def same(found: Array, expected: Array) -> None:
    np.testing.assert_allclose(to_host(found), to_host(expected), rtol=1e-9, atol=1e-9)


@dataclass
class Bench:
    """The current card. A rehearsal uses tiny inputs, and the peers' CPU code."""

    cupy: Any
    rehearsal: bool

    @cached_property
    def size(self) -> int:
        """The bytes of a large input: 1 GiB, or less on a small card, and 4 times L2 or more."""
        runtime = self.cupy.cuda.runtime
        card = runtime.getDeviceProperties(runtime.getDevice())
        size = max(min(2**30, card["totalGlobalMem"] // 16), 4 * card["l2CacheSize"])
        return 2**13 if self.rehearsal else size

    def side(self, real: int) -> int:
        return min(real, 32) if self.rehearsal else real

    def events(self, call: Call, times: int) -> float:
        start, stop = self.cupy.cuda.Event(), self.cupy.cuda.Event()
        start.record()
        for _ in range(times):
            call()
        stop.record()
        stop.synchronize()
        return self.cupy.cuda.get_elapsed_time(start, stop) / 1000

    def race(self, calls: dict[str, Call], by_events: bool = True) -> dict[str, float]:
        watch = self.events if by_events else stopwatch()
        return race(calls, watch, *((0, 0) if self.rehearsal else (3, 0.03)))

    def seconds(self, call: Call, by_events: bool = True) -> float:
        return self.race({"": call}, by_events)[""]

    def stack(
        self, side: int, size: int, content: str = "textured", dtype: str = "uint8"
    ) -> tuple[np.ndarray, Array]:
        """A few tiles on the host, and about ``size`` pixels of them repeated on the card."""
        side = self.side(side)
        count = max(1, min(size // 2, 2**20) // side**2)
        few = inputs.Input(count, side, dtype, "flat" if content == "flat" else "textures").make()
        repeats = max(1, size // few.pixels.size)
        return few.pixels, self.cupy.tile(self.cupy.asarray(few.pixels), (repeats, 1, 1))

    def checked(self, run: Function, few: np.ndarray, many: Array, **options: Any) -> Call:
        """The call to time, if the first and the last of its results are the CPU's."""
        found, expected = run(many, **options), run(few, device="cpu")
        same(found[: len(few)], expected)
        same(found[-len(few) :], expected)
        return partial(run, many, **options)

    def rate(self, run: Function, side: int, content: str = "textured") -> float:
        """Pixels a second, with the data on the card."""
        few, many = self.stack(side, self.size, content)
        return many.size / self.seconds(self.checked(run, few, many))

    def copy_rate(self) -> float:
        """Bytes a second from one place on the card to another: each is read and written."""
        source, target = (self.cupy.zeros(self.size, np.uint8) for _ in range(2))
        return self.size / self.seconds(lambda: self.cupy.copyto(target, source))

    def pinned_rate(self) -> float:
        from cupyx import empty_pinned

        source = empty_pinned((self.size,), np.uint8)
        source[:] = 1
        target = self.cupy.empty(self.size, np.uint8)
        return self.size / self.seconds(lambda: target.set(source))


def kernels(bench: Bench) -> Iterator[Row]:
    ceiling = bench.copy_rate()
    yield Row("ceiling: device-to-device copy", ceiling, "bytes", note=f"of {bench.size:,} bytes")
    for spec, side in itertools.product(("oltp", "ulbp"), (64, 1024)):
        for content in TEXTURES:
            rate = bench.rate(job(gputex.encode, spec), side, content)
            target = Target(100 * rate / ceiling, 50, "% of a copy")
            yield Row(f"{spec} labels, {side}×{side}, {content}", rate, "pixels", target=target)
        textured, flat = (bench.rate(job(gputex.histogram, spec), side, c) for c in TEXTURES)
        for content, rate, bound in zip(TEXTURES, (textured, flat), (500e9, 250e9), strict=True):
            target = Target(rate, bound, " pixels/s")
            yield Row(f"{spec} histogram, {side}×{side}, {content}", rate, "pixels", target=target)
    for content in TEXTURES:
        rate = bench.rate(job(gputex.features, "ulbpm"), 64, content) / 64**2
        yield Row(f"ulbpm, 64×64, {content}", rate, "tiles", target=Target(rate, 20e6, " tiles/s"))
    for spec in (GLCM, "glcm", "riu2:points=24:radius=3", "clbp", "mrelbp"):
        few, many = bench.stack(64, bench.size // 8)  # these are bound by arithmetic, not memory
        seconds = bench.seconds(bench.checked(job(gputex.features, spec), few, many))
        yield Row(f"{spec}, 64×64", len(many) / seconds, "tiles")


def pixel_kinds(bench: Bench) -> Iterator[Row]:
    """16-bit, float and masked input, each beside unmasked 8-bit input of as many pixels."""
    side = bench.side(64)
    disc = bench.cupy.asarray(inputs.disc(side, 0.48 * side))
    kinds = [
        ("uint8", None),
        ("uint16", None),
        ("float32", None),
        ("uint8", disc),
        ("uint16", disc),
    ]
    for spec in ("oltp", "ulbpm", f"{GLCM}:low=0:high={{top}}"):
        rates = []
        for dtype, mask in kinds:
            top = {"uint8": 255, "uint16": 65535, "float32": 1}[dtype]
            few, many = bench.stack(side, bench.size // 8, dtype=dtype)
            run = job(gputex.features, spec.format(top=top), mask=mask)
            rates.append(len(many) / bench.seconds(bench.checked(run, few, many)))
            name = f"{spec.partition(':')[0]}, 64×64, {dtype}{'' if mask is None else ', masked'}"
            target = Target(rates[0] / rates[-1], 2.5, "× the time of 8-bit", at_most=True)
            is_bound = len(rates) > 1 and dtype != "float32"
            note = target.cells()[0]
            yield Row(name, rates[-1], "tiles", target=target if is_bound else None, note=note)


def against_plain(bench: Bench) -> Iterator[Row]:
    """Plain CuPy needs many times its input in memory, so it is timed on less, and by rate."""

    def median(tiles: Array, device: str = "cuda") -> Array:
        with select(device, tiles) as backend:
            return backend.counting.median(tiles, 3)

    def magnitudes(tiles: Array, device: str = "cuda") -> Array:
        rule: Any = parse_pattern("clbp:points=8:radius=1").parts[0].rule(tiles.dtype)
        backend: Any = select(device, tiles)
        if device == "cpu":
            return backend.counting.magnitudes(Block(tiles), rule, np.ones(len(tiles)))[0]
        return Prepared(backend.card, Block(tiles)).inputs(rule).facts[MAGNITUDES]

    def masked(tiles: Array, device: str = "cuda") -> Array:
        return gputex.encode(tiles, "oltp", mask=tiles > 20, device=device)

    def of_circles(tiles: Array, device: str = "cuda") -> Array:
        feature = gputex.GLCM(of=gputex.RIU2(8, 1), only=["asm", "contrast", "entropy"])
        return gputex.features(tiles, feature, device=device)

    def row(name: str, rate: float, theirs: float, unit: str = "pixels") -> Row:
        target = Target(rate / theirs, 10, "× plain CuPy")
        return Row(f"{name} kernel", rate, unit, {"plain CuPy": theirs}, target=target)

    few, some = bench.stack(64, bench.size // 32)
    cases: list[tuple[str, Function, Function]] = [
        ("labels", job(gputex.encode, "oltp"), plain.oltp),
        (
            "circle labels",
            job(gputex.encode, "riu2:points=8:radius=1"),
            lambda tiles: plain.riu2(tiles, 8, 1),
        ),
        ("histogram", job(gputex.histogram, "ulbp"), lambda t: plain.histogram(plain.ulbp(t), 59)),
        ("median", median, lambda tiles: plain.median(tiles, 3)),
        ("survey", magnitudes, lambda tiles: plain.magnitudes(tiles, 8, 1)),
        ("erode", masked, lambda tiles: plain.masked(plain.oltp(tiles), tiles > 20, 25)),
        ("variances", job(gputex.features, "lbpv"), lambda tiles: plain.lbpv(tiles, 8, 1)),
        ("matrix_sums", of_circles, lambda tiles: plain.haralick(plain.riu2(tiles, 8, 1), 10)),
        (
            "fractions",
            job(gputex.features, "ulbp"),
            lambda tiles: plain.histogram(plain.ulbp(tiles), 59) / (tiles.shape[1] - 2) ** 2,
        ),
        (
            "cooccurrence",
            job(gputex.cooccurrence, "gray:levels=8"),
            lambda tiles: plain.cooccurrence(tiles >> 5, 8),
        ),
    ]
    for name, ours, theirs in cases:
        same(theirs(some[: len(few)]), ours(few, device="cpu"))
        yield row(name, bench.rate(ours, 64), some.size / bench.seconds(partial(theirs, some)))

    ulbpm, some = job(gputex.features, "ulbpm"), some[: max(1, len(some) // 4)]
    same(plain.haralick(plain.ulbp(some[:4]), 59), ulbpm(some[:4])[:, [0, 3, 5]])
    seconds = bench.seconds(lambda: plain.haralick(plain.ulbp(some), 59))
    yield row("haralick", bench.rate(ulbpm, 64), some.size / seconds)

    host = inputs.textures(1, bench.side(2048))[0]
    image, patch = bench.cupy.asarray(host), np.s_[:128, :128]
    maps: list[tuple[str, str, Function, Array]] = [
        ("sliding", f"{GLCM}:only=asm+contrast+entropy", plain.window_map, image[patch]),
        ("moments", f"{GLCM}:only=contrast", plain.contrast_map, image),
        ("boxes", "gray:levels=32", plain.histogram_map, image),
    ]
    for name, spec, theirs, share in maps:
        ours = job(gputex.feature_map, spec, window=WINDOW)
        expected = ours(host[patch], device="cpu")
        same(ours(image[patch]), expected)
        same(theirs(image[patch], 32, WINDOW), expected)
        times = bench.race({"": partial(ours, image), name: partial(theirs, share, 32, WINDOW)})
        yield row(name, image.size / times[""], share.size / times[name], "windows")


def beside_numpy(
    bench: Bench, name: str, run: Function, host: np.ndarray, unit: str, count: int
) -> Row:
    """With the data on the card, beside our own NumPy backend on all cores."""
    on_card, stream = bench.cupy.asarray(host), bench.cupy.cuda.get_current_stream()
    same(run(on_card), run(host, device="cpu"))
    cores = f"NumPy on {cpu_count()} cores"
    calls: dict[str, Call] = {
        "": lambda: (run(on_card), stream.synchronize()),
        cores: partial(run, host, device="cpu"),
    }
    times = bench.race(calls, by_events=False)
    target = Target(times[cores] / times[""], 10, f"× {cores}")
    return Row(name, count / times[""], unit, {cores: count / times[cores]}, target=target)


def against_numpy(bench: Bench) -> Iterator[Row]:
    tiles = inputs.textures(2 if bench.rehearsal else 4096, bench.side(64))
    recipe = job(gputex.features, RECIPE)
    yield beside_numpy(bench, "the default recipe, 64×64", recipe, tiles, "tiles", len(tiles))
    image = inputs.textures(1, bench.side(1024))[0]
    for spec in ("oltp", "ulbpm", GLCM, "glcm"):
        run = job(gputex.feature_map, spec, window=WINDOW)
        yield beside_numpy(bench, f"{spec}, a map", run, image, "windows", image.size)
    image = inputs.textures(1, bench.side(2048))[0]
    cells = inputs.cells(len(image))

    def of_objects(spec: str, image: Array, **options: Any) -> Array:
        return gputex.region_features(image, cells, spec, **options).values

    for spec in ("oltp,ulbpm", "clbp"):
        run = partial(of_objects, spec)
        yield beside_numpy(bench, f"{spec}, objects", run, image, "objects", int(cells.max()))


def tumours(bench: Bench) -> Iterator[Row]:
    if not find_spec("cc3d"):
        print("Not run: the CPU's zones need the package connected-components-3d")
        return
    volume, mask = inputs.Tumour().make()
    assert mask is not None
    if bench.rehearsal:
        volume, mask = volume[:, ::6, ::8, ::8], mask[::6, ::8, ::8]
    stack = np.tile(volume, (2 if bench.rehearsal else 128, 1, 1, 1))
    run = job(gputex.features, "ibsi:width=25", ndim=3, mask=mask)
    yield beside_numpy(bench, f"ibsi: {FAMILY_KERNELS} kernels", run, stack, "tumours", len(stack))


def launch_counts(bench: Bench) -> Iterator[Row]:
    for name, (prepare, most) in launches.JOBS.items():
        call = prepare(bench.cupy, bench.side(1024))
        call()
        target = Target(launches.count(call), most, " launches of our kernels", at_most=True)
        yield Row(f"{name}, one warm call", 1 / bench.seconds(call), "calls", target=target)


def against_peers(bench: Bench) -> Iterator[Row]:
    """From host memory to host memory, which is how the peers work."""

    def fastlbp(image: np.ndarray) -> object:
        if bench.rehearsal:
            return peers.fastlbp_riu2(image, 24, 3)
        from fastlbp._lbp_gpu import cuda_lbp

        labels = np.zeros(image.shape, np.uint32)
        cuda_lbp(image, labels, 24, 3)
        assert labels[:64].any(), "it wrote no labels"
        return labels

    def flash(image: np.ndarray) -> object:
        return peers.flash_map(image, 32, WINDOW, "cpu" if bench.rehearsal else "cuda")

    def glcm_cupy(image: np.ndarray) -> object:
        from glcm_cupy import glcm

        return glcm(image[..., None], radius=WINDOW // 2, bin_to=32, verbose=False)

    seven = f"{GLCM}:only=idm+contrast+asm+joint_average+variance+correlation+dissimilarity"
    for name, ours, side, peer, theirs in [
        ("circle labels", job(gputex.encode, "riu2:points=24:radius=3"), 8192, "fastlbp", fastlbp),
        ("map of 13 features", job(gputex.feature_map, GLCM), 768, "flash-radiomics", flash),
        ("map of 7 features", job(gputex.feature_map, seven), 768, "glcm-cupy", glcm_cupy),
    ]:
        image = inputs.textures(1, bench.side(side))[0]
        same(ours(image[:256, :256], device="cuda"), ours(image[:256, :256], device="cpu"))
        calls: dict[str, Call] = {"": partial(ours, image, device="cuda")}
        try:
            theirs(image[:64, :64].copy())
            calls[peer], note = partial(theirs, image), ""
        except Exception as error:  # not installed, or not built for this card
            note = f"{peer} does not run here: {error}"
            print(note)
        rates = {who: image.size / s for who, s in bench.race(calls, by_events=False).items()}
        row = Row(f"{name}, {side}×{side}, host to host", rates.pop(""), "pixels", rates, note=note)
        row.target = Target(row.ratio, 2, f"× {peer}") if row.ratio else None
        yield row


def from_the_host(bench: Bench) -> Iterator[Row]:
    ceiling = bench.pinned_rate()
    yield Row("ceiling: pinned host-to-device copy", ceiling, "bytes")
    few, many = bench.stack(64, 2 * bench.size)
    many = many.get()
    for spec in ("oltp", "ulbpm"):
        call = bench.checked(job(gputex.features, spec), few, many, device="cuda")
        rate = many.size / bench.seconds(call, by_events=False)
        target = Target(100 * rate / ceiling, 70, "% of a pinned copy")
        yield Row(f"{spec}, a stack in host memory", rate, "pixels", target=target)

    stream = bench.cupy.cuda.get_current_stream()
    few, one = bench.stack(32, 1)
    functions: dict[str, Function] = {"oltp": gputex.histogram, "ulbpm": gputex.features}
    for spec, function in functions.items():
        call = bench.checked(job(function, spec), few, one)
        seconds = bench.seconds(lambda: (call(), stream.synchronize()), False)  # noqa: B023
        target = Target(1e6 * seconds, 50, " µs", at_most=True)
        yield Row(f"{spec}, one 32×32 tile on the card", 1 / seconds, "tiles", target=target)

    for count in (1,) if bench.rehearsal else (1, 16, 64, 256, 4096, 65536):
        calls: dict[str, Call] = {
            device: partial(gputex.features, many[:count], device=device)
            for device in ("auto", "cpu")
        }
        times = bench.race(calls, by_events=False)
        target = Target(times["auto"] / times["cpu"], 1.1, "× the time of cpu", at_most=True)
        rate = len(many[:count]) / times["auto"]
        yield Row(f"device auto, {count:,} of 64×64", rate, "tiles", target=target)


def extract(bench: Bench) -> Iterator[Row]:
    """The command runs in processes of its own, which a rehearsal's emulator does not reach."""
    scale, device, most = (0.001, "cpu", 1) if bench.rehearsal else (0.5, "cuda", None)
    with tempfile.TemporaryDirectory(prefix="gputex-gpu-check-") as scratch:
        for found in itertools.islice(folders.speed(Path(scratch), scale, device), most):
            row = commands.extract_row(found)
            row.target = Target(100 * found["share_of_decode"], 85, "% of decoding alone")
            yield row


def launch_once(bench: Bench) -> Iterator[Row]:
    """What Nsight Compute watches: each of the kernels that have a target."""
    for content in TEXTURES:
        _, many = bench.stack(64, bench.size // 4, content)
        for spec in ("oltp", "ulbp"):
            gputex.encode(many, spec)
            gputex.histogram(many, spec)
        gputex.features(many, "ulbpm").get()
    yield from ()


STEPS = {
    "kernels": kernels,
    "kinds": pixel_kinds,
    "plain": against_plain,
    "launches": launch_counts,
    "numpy": against_numpy,
    "ibsi": tumours,
    "host": from_the_host,
    "peers": against_peers,
    "extract": extract,
    "profile": launch_once,
}
