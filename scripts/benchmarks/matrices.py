"""IBSI's families, on a tumour and on tiles, beside the radiomics libraries."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gputex
from scripts.benchmarks import peers
from scripts.benchmarks.inputs import Input, Sample, Tumour
from scripts.benchmarks.job import Job, Peer, close
from scripts.benchmarks.stacks import ours

SIX = ("glcm:full=true", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm")
COMPARED = ("glszm_small_zone_emphasis", "glszm_entropy", "ngtdm_coarseness")
"""The peers return these. They differ in whether they average directions or merge them."""


def six(binning: str) -> str:
    return ",".join(f"{family}:{binning}" for family in SIX)


def units(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The levels from 1 of each tile or volume, and its mask. Binning is timed, as ours is."""
    mask = np.ones(sample.pixels.shape[1:], bool) if sample.mask is None else sample.mask
    for pixels in sample.pixels:
        if pixels.ndim == 2:
            yield peers.binned(pixels, 32) + 1, mask
        else:
            bins = np.floor(pixels / 25).astype(np.int32)
            yield (bins - bins[mask].min() + 1) * mask, mask


def pictologics(sample: Sample) -> list[list[float]]:
    from pictologics import set_num_threads
    from pictologics.features.texture import calculate_all_texture_features

    set_num_threads(1)
    rows = []
    for levels, mask in units(sample):
        volume, inside = (
            np.array(each, ndmin=3, copy=None) for each in (levels, mask.view(np.uint8))
        )
        found = calculate_all_texture_features(volume, inside, int(levels.max()))
        by_code = {name.rpartition("_")[2]: value for name, value in found.items()}
        rows.append([by_code[code] for code in ("P001", "GU8N", "QCDE")])
    return rows


def pyradiomics(sample: Sample) -> list[list[float]]:
    """Return pyradiomics's five families, without its slow MCC."""
    import SimpleITK as sitk
    from radiomics import getFeatureClasses

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    rows = []
    for levels, mask in units(sample):
        images = list(map(sitk.GetImageFromArray, (levels, mask.view(np.uint8))))
        found: dict[str, float] = {}
        for name in ("glcm", "glrlm", "glszm", "ngtdm", "gldm"):
            family = getFeatureClasses()[name](*images, binWidth=1)
            family.enableAllFeatures()
            family.enabledFeatures.pop("MCC", None)
            found |= family.execute()
        rows.append([found[name] for name in ("SmallAreaEmphasis", "ZoneEntropy", "Coarseness")])
    return rows


def nyxus(sample: Sample) -> Any:
    """A whole stack of tiles is one call. It takes volumes only from files, so not here."""
    from nyxus import Nyxus

    levels, masks = (np.array(each, np.uint32) for each in zip(*units(sample), strict=True))
    regions = masks * np.arange(1, len(masks) + 1, dtype=np.uint32)[:, None, None]
    groups = [f"*ALL_{name.partition(':')[0].upper()}*" for name in SIX]
    extractor = Nyxus(groups, n_feature_calc_threads=1, ibsi=True)
    return extractor.featurize(np.concatenate(levels), np.concatenate(regions))


def jobs() -> Iterator[Job]:
    def agree(text: str, found: np.ndarray, theirs: Any) -> None:
        close(found[:, list(map(gputex.feature_names(text).index, COMPARED))], theirs)

    def job(source: Input, binning: str, *rivals: str, **more: Any) -> Job:
        text, ndim = six(binning), 3 if isinstance(source, Tumour) else 2
        loops = {"pyradiomics": pyradiomics, "pictologics": pictologics, "nyxus": nyxus}
        beside = [
            Peer(name, loops[name], None if name == "nyxus" else partial(agree, text), tiles=20)
            for name in rivals
        ]
        run = ours(gputex.features, text, ndim=ndim)
        return Job(f"six matrices, {binning}", source, run, beside, **more)

    yield job(Tumour(), "width=25", "pyradiomics", "pictologics", times_first_peer=10)
    yield job(Input(200), "levels=32", "pictologics", "pyradiomics", "nyxus", times_first_peer=2)
    yield job(Input(1, 32), "levels=32", "pictologics", "pyradiomics")
    yield job(Input(1, 2048), "levels=32", "pictologics")
    for spec in ("firstorder:width=25", "glrlm:of=oltp", "oltp"):
        yield Job(f"features {spec}", Tumour(), ours(gputex.features, spec, ndim=3))
