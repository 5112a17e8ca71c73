"""The timed steps of ``scripts/gpu_check``. Every result is first checked against the CPU's."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gputex
from scripts.benchmarks import (
    card_auto,
    card_peers,
    card_plain,
    commands,
    folders,
    inputs,
    launches,
)
from scripts.benchmarks.card_bench import GLCM, Bench, Function, Mode, Rows, Skipped, job
from scripts.benchmarks.rows import Call, Row, Target

TEXTURES = ("textured", "flat")


def kernels(bench: Bench) -> Rows:
    ceiling = bench.copy_rate()
    yield Row("ceiling: device-to-device copy", ceiling, "bytes", note=f"of {bench.size:,} bytes")
    for spec, side in itertools.product(("oltp", "ulbp"), (64, 1024)):
        for content in TEXTURES:
            rate = bench.rate(job(gputex.encode, spec), side, content)
            target = Target(100 * rate / ceiling, 50, "% of a copy")
            yield Row(f"{spec} labels, {side}×{side}, {content}", rate, "pixels", target=target)
        for content in TEXTURES:
            rate = bench.rate(job(gputex.histogram, spec), side, content)
            target = Target(rate, 600e9, " pixels/s")
            yield Row(f"{spec} histogram, {side}×{side}, {content}", rate, "pixels", target=target)
    for content in TEXTURES:
        rate = bench.rate(job(gputex.features, "ulbpm"), 64, content) / 64**2
        yield Row(f"ulbpm, 64×64, {content}", rate, "tiles", target=Target(rate, 25e6, " tiles/s"))
    for spec in ("glcm", "riu2:points=24:radius=3", "clbp", "mrelbp"):
        few, many = bench.stack(64, bench.size // 8)  # these are bound by arithmetic, not memory
        seconds = bench.seconds(bench.checked(job(gputex.features, spec), few, many))
        yield Row(f"{spec}, 64×64", len(many) / seconds, "tiles")


def pixel_kinds(bench: Bench) -> Rows:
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


def launch_counts(bench: Bench) -> Rows:
    for name, (prepare, most) in launches.JOBS.items():
        call = prepare(bench.cupy, bench.side(1024))
        call()
        target = Target(launches.count(call), most, " launches of our kernels", at_most=True)
        yield Row(f"{name}, one warm call", 1 / bench.seconds(call), "calls", target=target)


def from_the_host(bench: Bench) -> Rows:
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

    for count in (1,) if bench.is_tiny else (1, 16, 64, 256, 4096, 65536):
        calls: dict[str, Call] = {
            device: partial(gputex.features, many[:count], device=device)
            for device in ("auto", "cpu")
        }
        times = bench.race(calls, by_events=False)
        target = card_auto.auto_target(times)
        rate = len(many[:count]) / times["auto"]
        yield Row(f"device auto, {count:,} of 64×64", rate, "tiles", target=target)


def extract(bench: Bench) -> Rows:
    """The command runs in processes of its own, which a rehearsal's emulator does not reach."""
    device = "cpu" if bench.mode == Mode.REHEARSAL else "cuda"
    scale, most = (0.001, 1) if bench.is_tiny else (0.5, None)
    formats = list(folders.FORMATS)
    if not find_spec("imagecodecs"):
        formats.remove("PNG")
        yield Skipped("gputex extract, PNG", "needs the package imagecodecs")
    with tempfile.TemporaryDirectory(prefix="gputex-gpu-check-") as scratch:
        for found in itertools.islice(folders.speed(Path(scratch), scale, device, formats), most):
            row = commands.extract_row(found)
            row.target = Target(100 * found["share_of_decode"], 85, "% of decoding alone")
            yield row


def launch_once(bench: Bench) -> Rows:
    """What Nsight Compute watches: each of the kernels that have a target."""
    for content in TEXTURES:
        _, many = bench.stack(64, bench.size // 4, content)
        for spec in ("oltp", "ulbp"):
            gputex.encode(many, spec)
            gputex.histogram(many, spec)
        gputex.features(many, "ulbpm").get()
    yield from ()


STEPS: dict[str, Callable[[Bench], Rows]] = {
    "kernels": kernels,
    "kinds": pixel_kinds,
    "plain": card_plain.building_blocks,
    "features": card_plain.every_feature,
    "launches": launch_counts,
    "numpy": card_peers.against_numpy,
    "ibsi": card_peers.volumes,
    "host": from_the_host,
    "peers": card_peers.against_peers,
    "extract": extract,
    "auto": card_auto.commands,
    "profile": launch_once,
}
