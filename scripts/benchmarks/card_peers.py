"""The steps of ``scripts/gpu_check`` that time the card beside all cores and other libraries."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import gputex
from gputex.core.arrays import Array
from gputex.core.machine import cpu_count
from gputex.learning.classify.recipe import RECIPE
from scripts.benchmarks import inputs, peers, zones
from scripts.benchmarks.card_bench import (
    GLCM,
    WINDOW,
    Bench,
    Function,
    Mode,
    Rows,
    Skipped,
    job,
    same,
)
from scripts.benchmarks.rows import Call, Row, Target


def beside_numpy(
    bench: Bench, name: str, run: Function, host: np.ndarray, unit: str, count: int, note: str = ""
) -> Row:
    """With the data on the card, beside our own NumPy backend on all cores."""
    on_card, stream = bench.cupy.asarray(host), bench.cupy.cuda.get_current_stream()
    same(run(on_card), run(host, device="cpu"))
    cores = f"NumPy on {cpu_count()} cores{note}"
    calls: dict[str, Call] = {
        "": lambda: (run(on_card), stream.synchronize()),
        cores: partial(run, host, device="cpu"),
    }
    times = bench.race(calls, by_events=False)
    target = Target(times[cores] / times[""], 10, f"× {cores}")
    return Row(name, count / times[""], unit, {cores: count / times[cores]}, target=target)


def against_numpy(bench: Bench) -> Rows:
    tiles = inputs.textures(2 if bench.is_tiny else 4096, bench.side(64))
    recipe = job(gputex.features, RECIPE)
    yield beside_numpy(bench, "the default recipe, 64×64", recipe, tiles, "tiles", len(tiles))
    bank = job(gputex.features, "firstorder:range=tile", filter="gabor:wavelength=3+4:angles=4")
    yield beside_numpy(bench, "a Gabor bank, 64×64", bank, tiles, "tiles", len(tiles))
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


def volumes(bench: Bench) -> Rows:
    """A stack of tumours fills the card by itself, and so hides how one volume is shared out."""
    is_substitute = zones.substitute_if_missing()
    if not find_spec("cc3d"):
        yield Skipped("ibsi", "the CPU's zones need connected-components-3d or scikit-image")
        return
    note = ", with scikit-image's zones" if is_substitute else ""
    tumour, mask = inputs.Tumour().make()
    assert mask is not None
    if bench.is_tiny:
        tumour, mask = tumour[:, ::6, ::8, ::8], mask[::6, ::8, ::8]
    count, sides = (2, [8]) if bench.is_tiny else (128, [64, 192])
    cases: list[tuple[str, np.ndarray, np.ndarray | None]] = [
        ("one tumour", tumour, mask),
        *((f"one volume of {side}³", inputs.volume(side)[None], None) for side in sides),
        (f"{count} equal tumours", np.tile(tumour, (count, 1, 1, 1)), mask),
    ]
    for name, stack, inside in cases:
        run = job(gputex.features, "ibsi:width=25", ndim=3, mask=inside)
        yield beside_numpy(bench, f"ibsi, {name}", run, stack, "voxels", stack.size, note)


def against_peers(bench: Bench) -> Rows:
    """From host memory to host memory, as the peers work. A rehearsal uses their CPU code."""
    is_rehearsal = bench.mode == Mode.REHEARSAL

    def fastlbp(image: np.ndarray) -> object:
        if is_rehearsal:
            return peers.fastlbp_riu2(image, 24, 3)
        from fastlbp._lbp_gpu import cuda_lbp

        labels = np.zeros(image.shape, np.uint32)
        cuda_lbp(image, labels, 24, 3)
        assert labels[:64].any(), "it wrote no labels"
        return labels

    def flash(image: np.ndarray) -> object:
        return peers.flash_map(image, 32, WINDOW, "cpu" if is_rehearsal else "cuda")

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
            yield Skipped(f"{name} beside {peer}", note)
        rates = {who: image.size / s for who, s in bench.race(calls, by_events=False).items()}
        row = Row(f"{name}, {side}×{side}, host to host", rates.pop(""), "pixels", rates, note=note)
        row.target = Target(row.ratio, 2, f"× {peer}") if row.ratio else None
        yield row
