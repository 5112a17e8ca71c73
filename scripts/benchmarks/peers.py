"""Other libraries doing our jobs, each in the fastest way that we found, on one thread.

The Haralick peers return the ``COMPARED`` features, though they compute all that they share with
the job. Binning is timed, since gputex does it too.
"""

import logging
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from scripts.benchmarks.inputs import Sample

MODULES = {
    "scikit-image": "skimage.feature",
    "mahotas": "mahotas",
    "nyxus": "nyxus",
    "fastlbp": "fastlbp",
    "flash-radiomics": "flash_radiomics",
    "pyradiomics": "radiomics",
    "pictologics": "pictologics",
    "cp_measure": "cp_measure.core.measuretexture",
    "glcm-cupy": "glcm_cupy",
    "pandas": "pandas",
    "xarray": "xarray",
    "SciPy": "scipy.ndimage",
    "scikit-learn": "sklearn.neighbors",
}
COMPARED = ("asm", "contrast", "idm")
ANGLES = [-k * np.pi / 4 for k in range(4)]
"""Our four directions, in scikit-image's terms."""
PROPERTIES = ("ASM", "contrast", "homogeneity", "correlation", "variance", "entropy")
# Of our 13 features, energy and inertia follow from two others.
_FLASH = "JointEnergy Contrast Idm Correlation JointEntropy SumSquares SumAverage SumEntropy"
_FLASH += " DifferenceEntropy ClusterShade ClusterProminence"
_NYXUS = "ASM CONTRAST IDM CORRELATION JE JVAR SUMAVERAGE SUMENTROPY DIFENTRO CLUSHADE CLUPROM"


@cache
def problem(library: str) -> str | None:
    """Why a library cannot be used, or None."""
    try:
        import_module(MODULES[library])
    except (ImportError, OSError) as error:
        return f"{library} ({error})"
    return None


def usable(peer: str) -> bool:
    """Whether the libraries of a peer, such as ``scikit-image + mahotas``, all load."""
    return not any(map(problem, peer.split(" + ")))


def binned(tile: np.ndarray, levels: int, mask: np.ndarray | None = None) -> np.ndarray:
    """Grey levels as ``gray`` bins them. With a mask they count from 1, and 0 is outside."""
    if tile.dtype == np.uint8:
        bins = tile if levels == 256 else tile // np.uint8(256 // levels)
    else:
        low, high = float(tile.min()), float(tile.max())
        scaled = (tile.astype(float) - low) * levels / (high - low or 1)
        bins = np.minimum(scaled, levels - 1).astype(np.uint8)
    return bins if mask is None else (bins + np.uint16(1)) * mask


def skimage_lbp(tile: np.ndarray, points: int, radius: int, method: str) -> np.ndarray:
    from skimage.feature import local_binary_pattern

    with warnings.catch_warnings(action="ignore"):  # it warns of every float image
        labels = local_binary_pattern(tile, points, radius, method)
    return labels[radius:-radius, radius:-radius].astype(np.uint8)


def skimage_ulbp(tile: np.ndarray) -> np.ndarray:
    return skimage_lbp(tile, 8, 1, "nri_uniform")


def fastlbp_riu2(tile: np.ndarray, points: int, radius: int) -> np.ndarray:
    from fastlbp.lbp import uniform_lbp_uint8

    return uniform_lbp_uint8(tile, points, radius)[radius:-radius, radius:-radius]


def histograms(sample: Sample, label: Callable[[np.ndarray], np.ndarray], bins: int) -> np.ndarray:
    kept = ... if sample.mask is None else sample.mask[1:-1, 1:-1]
    return np.array([np.bincount(label(t)[kept].ravel(), minlength=bins) for t in sample.pixels])


def skimage_matrices(sample: Sample, levels: int) -> np.ndarray:
    """``(tiles, levels, levels, 1, 4)``."""
    from skimage.feature import graycomatrix

    skip = sample.mask is not None
    tiles = (binned(tile, levels, sample.mask) for tile in sample.pixels)
    return np.array(
        [graycomatrix(t, [1], ANGLES, levels + skip, True)[skip:, skip:] for t in tiles]
    )


def skimage_properties(sample: Sample, levels: int) -> np.ndarray:
    """``(tiles, 4, PROPERTIES)``."""
    from skimage.feature import graycoprops

    matrices = skimage_matrices(sample, levels)[:, :, :, 0].transpose(1, 2, 0, 3)
    return np.stack([graycoprops(matrices, name) for name in PROPERTIES], axis=-1)


def mahotas_haralick(labels: np.ndarray, masked: bool = False) -> np.ndarray:
    import mahotas

    return mahotas.features.haralick(labels, ignore_zeros=masked, return_mean=True)[[0, 1, 4]]


def mahotas_glcm(sample: Sample, levels: int) -> np.ndarray:
    tiles = (binned(tile, levels, sample.mask) for tile in sample.pixels)
    return np.array([mahotas_haralick(tile, sample.mask is not None) for tile in tiles])


def mahotas_ulbpm(sample: Sample) -> list[np.ndarray]:
    labels = map(skimage_ulbp, sample.pixels)
    if sample.mask is None:
        return list(map(mahotas_haralick, labels))
    return [mahotas_haralick((each + 1) * sample.mask[1:-1, 1:-1], True) for each in labels]


def mahotas_regions(image: np.ndarray, regions: np.ndarray, levels: int) -> np.ndarray:
    from scipy import ndimage

    bins, boxes = binned(image, levels) + 1, enumerate(ndimage.find_objects(regions), 1)
    return np.array([mahotas_haralick(bins[box] * (regions[box] == k), True) for k, box in boxes])


def cp_texture(image: np.ndarray, regions: np.ndarray, levels: int) -> Any:
    """Run cp_measure, which bins in its own way and leaves out level 0."""
    from cp_measure.core.measuretexture import get_texture

    return get_texture(regions, image, scale=1, gray_levels=levels)


def mahotas_map(image: np.ndarray, levels: int, window: int) -> np.ndarray:
    """Only the windows that lie inside the image."""
    windows = np.lib.stride_tricks.sliding_window_view(binned(image, levels), (window, window))
    return np.array([[mahotas_haralick(each) for each in row] for row in windows])


def nyxus_regions(image: np.ndarray, regions: np.ndarray, levels: int) -> np.ndarray:
    return _nyxus(binned(image, levels), regions)


def nyxus_glcm(sample: Sample, levels: int) -> np.ndarray:
    """The whole stack in one call, as one image with an object for each tile."""
    bins = np.stack([binned(tile, levels) for tile in sample.pixels])
    kept = np.ones(bins.shape[1:], bool) if sample.mask is None else sample.mask
    regions = np.arange(1, len(bins) + 1, dtype=np.uint32)[:, None, None] * kept
    return _nyxus(np.concatenate(bins), np.concatenate(regions))


def _nyxus(bins: np.ndarray, regions: np.ndarray) -> np.ndarray:
    from nyxus import Nyxus

    names = [f"GLCM_{name}_AVE" for name in _NYXUS.split()]
    extractor = Nyxus(names, n_feature_calc_threads=1, ibsi=True)
    found = extractor.featurize(bins + np.uint32(1), regions.astype(np.uint32))
    return found.sort_values("ROI_label")[names[:3]].to_numpy()


def flash_glcm(sample: Sample, levels: int) -> np.ndarray:
    from flash_radiomics.glcm import RadiomicsGLCM

    names, rows = _FLASH.split(), []
    mask = np.ones(sample.pixels.shape[1:], bool) if sample.mask is None else sample.mask
    for tile in sample.pixels:
        bins = binned(tile, levels).astype(np.float32)
        glcm = RadiomicsGLCM(bins, mask.view(np.uint8), binWidth=1, backend="cpu", num_threads=1)
        glcm.disableAllFeatures()
        for name in names:
            glcm.enableFeatureByName(name)
        found = glcm.execute()
        rows.append([found[name] for name in names[:3]])
    return np.array(rows)


def flash_map(image: np.ndarray, levels: int, window: int, backend: str = "cpu") -> np.ndarray:
    """Called below its ``execute``, which would also write an HDF5 file."""
    import SimpleITK as sitk

    extractor = _flash_extractor(window, backend)
    bins = sitk.GetImageFromArray(binned(image, levels).astype(np.float32))
    mask = sitk.GetImageFromArray(np.ones(image.shape, np.uint8))
    settings = extractor.settings | {"backend": backend, "num_threads": 1}
    maps = extractor.computeVoxelFeatures(bins, mask, "x", **settings)
    return np.dstack([sitk.GetArrayFromImage(maps[f"x_glcm_{n}"]) for n in _FLASH.split()[:3]])


@cache
def _flash_extractor(window: int, backend: str) -> Any:
    from flash_radiomics import RadiomicsFeatureExtractor

    logging.disable(logging.WARNING)  # it recites its settings
    extractor = RadiomicsFeatureExtractor(
        backend=backend, binWidth=1, kernelRadius=window // 2, num_threads=1
    )
    logging.disable(logging.NOTSET)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(glcm=_FLASH.split())
    return extractor
