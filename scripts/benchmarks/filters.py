"""Filters: a Gabor bank beside scikit-image, and pyradiomics's usual run beside its own."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import gputex
from scripts.benchmarks.inputs import Input, Sample, Tumour
from scripts.benchmarks.job import Job, Peer
from scripts.benchmarks.stacks import ours

WAVELENGTHS, ANGLES = (3, 4, 6, 8), 8
"""Short waves, at which scikit-image's direct convolution is at its quickest."""
GABOR = f"gabor:wavelength={'+'.join(map(str, WAVELENGTHS))}:angles={ANGLES}:average=false"
SIGMAS, SPACING = (1, 2, 3, 4, 5), (3, 0.977, 0.977)
USUAL = f"none,log:sigma={'+'.join(map(str, SIGMAS))}:normalize=true,wavelet:name=coif1"
FEATURES = "shape,ibsi:width=25"
_COMPARED = {
    "shape_voxel_volume": "original_shape_VoxelVolume",
    "shape_sphericity": "original_shape_Sphericity",
    "ibsi_glszm_entropy": "original_glszm_ZoneEntropy",
    "log_sigma3_normalize_ibsi_firstorder_variance": "log-sigma-3-mm-3D_firstorder_Variance",
    "wavelet_coif1_LLH_ibsi_glcm_contrast": "wavelet-LLH_glcm_Contrast",
    "wavelet_coif1_HHL_ibsi_glrlm_entropy": "wavelet-HHL_glrlm_RunEntropy",
}


@dataclass(frozen=True)
class Scan(Tumour):
    """The whole of the scan that holds the tumour."""

    is_cropped: bool = False

    def __str__(self) -> str:
        return "a CT scan"


def gabor_loop(sample: Sample) -> np.ndarray:
    from skimage.filters import gabor

    waves = [(1 / w, np.pi * k / ANGLES) for w in WAVELENGTHS for k in range(ANGLES)]
    tiles = sample.pixels.astype(float)
    return np.array([[np.hypot(*gabor(tile, *wave)) for wave in waves] for tile in tiles])


def same_gabor(found: np.ndarray, theirs: np.ndarray) -> None:
    """scikit-image normalises its kernel, and cuts it at 3σ or less."""
    areas = 2 * np.pi * (0.5622 * np.repeat(WAVELENGTHS, ANGLES)[:, None, None]) ** 2
    assert abs(found / areas - theirs).mean() < 0.15 * theirs.mean()


def pyradiomics(sample: Sample) -> dict[str, Any]:
    import SimpleITK as sitk
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    assert sample.mask is not None
    images = list(map(sitk.GetImageFromArray, (sample.pixels[0], sample.mask.view(np.uint8))))
    for image in images:
        image.SetSpacing(SPACING[::-1])
    extractor = RadiomicsFeatureExtractor(binWidth=25, additionalInfo=False)
    extractor.enableImageTypes(Original={}, LoG={"sigma": SIGMAS}, Wavelet={})
    return extractor.execute(*images)


def same_radiomics(found: np.ndarray, theirs: dict[str, Any]) -> None:
    """Its LoG is a recursive approximation, and its mesh settles ambiguous cubes otherwise."""
    names = gputex.feature_names(FEATURES, filter=USUAL, ndim=3)
    assert len(theirs) == 1316
    for own, its in _COMPARED.items():
        np.testing.assert_allclose(found[0, names.index(own)], theirs[its], 0.02, err_msg=own)


def pictologics(sample: Sample) -> list[dict[str, float]]:
    """Filter only the box round the mask with its margin, as gputex does."""
    import pictologics as library
    from pictologics import features, filters

    library.set_num_threads(1)
    assert sample.mask is not None
    ends = [(each.min(), each.max() + 1) for each in sample.mask.nonzero()]

    def around(millimetres: float) -> tuple[np.ndarray, np.ndarray]:
        assert sample.mask is not None
        margins = (max(3, round(millimetres / step)) for step in SPACING)
        box = tuple(slice(max(0, a - m), b + m) for (a, b), m in zip(ends, margins, strict=True))
        return np.ascontiguousarray(sample.pixels[0][box]), np.ascontiguousarray(sample.mask[box])

    def measured(values: np.ndarray, mask: np.ndarray) -> dict[str, float]:
        bins = np.floor(values / 25).astype(np.int32)
        levels = (bins - bins[mask].min() + 1) * mask
        return (
            features.calculate_intensity_features(values[mask])
            | features.calculate_intensity_histogram_features(levels[mask])
            | features.calculate_all_texture_features(levels, mask.view(np.uint8), levels.max())
        )

    image, mask = around(0)
    outline = library.Image(mask.view(np.uint8), SPACING, (0, 0, 0))
    found = [features.calculate_morphology_features(outline), measured(image, mask)]
    for band in ("LLL", "LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH"):
        response = filters.wavelet_transform(image, "coif1", 1, band, "mirror", use_parallel=False)
        found.append(measured(response, mask))
    for sigma in SIGMAS:
        image, mask = around(4 * sigma)
        response = filters.laplacian_of_gaussian(image, sigma, SPACING, boundary="mirror")
        found.append(measured(response * sigma**2, mask))
    return found


def jobs() -> Iterator[Job]:
    yield Job(
        f"filtered, Gabor at {len(WAVELENGTHS)} scales and {ANGLES} angles",
        Input(100),
        ours(gputex.filtered, GABOR),
        [Peer("scikit-image", gabor_loop, same_gabor, tiles=4)],
        times_first_peer=20,
    )
    yield Job(
        "shape and ibsi of 14 responses",
        Scan(),
        ours(gputex.features, FEATURES, ndim=3, filter=USUAL, spacing=SPACING),
        [Peer("pyradiomics", pyradiomics, same_radiomics), Peer("pictologics", pictologics, None)],
        times_first_peer=10,
        unit="scans",
        count=lambda sample: 1,
    )
    for text in ("mean:size=5", "log:sigma=2", "laws:kernel=L5E5:energy=7", "wavelet:name=coif1"):
        yield Job(f"filtered {text}", Input(), ours(gputex.filtered, text))
