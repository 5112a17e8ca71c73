"""Texture features as a scikit-learn transformer."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from gputex.core.arrays import to_host
from gputex.core.docstrings import shared_parameters
from gputex.core.errors import ReportWarning, UnusableError
from gputex.core.pixels import is_8_bit
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet
from gputex.filters import Filters
from gputex.learning.classify.images import alike_images, as_images
from gputex.texture import ranges
from gputex.texture.channel_ranges import GrayRanges, can_be_negative, sampled_zero
from gputex.texture.stack import Stack
from gputex.texture.vectors import features, features_for


@shared_parameters
class TextureFeatures(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from images to a NumPy array of their features.

    It takes an ``(n, H, W)`` stack or a list of images of any sizes, on the host or on a GPU. With
    ``ndim=3`` these are volumes. ``(n, 1, H, W)`` and ``(n, H, W, 1)`` are grey images too. NaN,
    a DataArray's no-data and what a masked array hides do not count.

    Parameters
    ----------
    {features}
    channel_axis : int, optional
        The axis of colours, counted in the batch or in one image: 1 and 0 both suit
        ``(n, C, H, W)``. Grey images in a list stay as they are. Alpha is as in `features`.
    {ndim, keep, filter, spacing, device, threads}

    Attributes
    ----------
    gray_range_ : (float, float) or None
        The range that `fit` chose, if a feature lacked one and the images are not 8-bit.
    response_ranges_ : dict
        The range that `fit` chose for the response of each filter, if a feature lacked one.
    zero_ : float or None
        The ``zero`` that `fit` chose, if an ``oltp`` lacked one and the pixels go negative: their
        0.1th percentile, whatever `keep` is. Unsigned images never take it.

    See Also
    --------
    features, gray_range

    Examples
    --------
    >>> images = [np.zeros((32, 32)), np.zeros((40, 64), np.uint8)]
    >>> gputex.TextureFeatures("oltp,ulbpm").fit_transform(images).shape
    (2, 38)
    """

    # What version 0.2 pickled has neither.
    filter: Filters | None = None
    spacing: float | Sequence[float] | None = None

    def __init__(
        self,
        features: Features = DEFAULT_FEATURES,
        *,
        channel_axis: int | None = None,
        ndim: int = 2,
        keep: Sequence[float] | None = None,
        filter: Filters | None = None,
        spacing: float | Sequence[float] | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.features = features
        self.channel_axis = channel_axis
        self.ndim = ndim
        self.keep = keep
        self.filter = filter
        self.spacing = spacing
        self.device = device
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose one grey range and one zero for all the images, if a feature needs them."""
        chosen = self._chosen()
        if chosen.lacks_range() or chosen.lacks_zero or chosen.open_responses:
            X = as_images(X)
        self.n_features_out_ = chosen.width
        self.gray_range_ = self._range_of(X, chosen) if chosen.lacks_range() else None
        self.zero_ = self._zero_of(X) if chosen.lacks_zero else None
        self.response_ranges_ = self._response_ranges(X, chosen) if chosen.open_responses else {}
        return self

    def _chosen(self) -> FeatureSet:
        return features_for(self.features, self.ndim, self.filter, self.spacing)

    def _stacks(self, X: Any, keep: Sequence[float] | None) -> Iterator[tuple[Stack, int]]:
        """Yield the images as stacks, each with how many of its values to sample."""
        for _, images, axis in alike_images(X, self.channel_axis, self.ndim):
            stack = Stack(images, None, axis, self.ndim, keep)
            yield stack, max(ranges.SAMPLE_VALUES * stack.count // max(len(X), 1), 1)

    def _range_of(self, X: Any, chosen: FeatureSet) -> ranges.Range | None:
        depths, samples = set(), list[ranges.Sample]()
        for stack, most in self._stacks(X, self.keep):
            depths.add(is_8_bit(stack.dtype))
            if not is_8_bit(stack.dtype):
                samples += ranges.samples_of(stack, most)
        if len(depths) > 1:
            raise ValueError(
                f"X holds 8-bit and deeper images, so no one grey range suits {chosen}; "
                "convert them to one depth, or give the feature low and high, or range=tile."
            )
        return ranges.percentile_range(samples) if False in depths else None

    def _response_ranges(self, X: Any, chosen: FeatureSet) -> dict[str, ranges.Range]:
        bank = chosen.open_responses
        samples = {response: list[ranges.Sample]() for response in bank}
        for stack, most in self._stacks(X, self.keep):
            chosen.check_filters(stack.sides)
            for response, more in ranges.response_samples(
                stack, bank, chosen.spacing, most
            ).items():
                samples[response] += more
        return {str(response): ranges.percentile_range(some) for response, some in samples.items()}

    def _zero_of(self, X: Any) -> float | None:
        samples = list[ranges.Sample]()
        for stack, most in self._stacks(X, keep=None):
            if can_be_negative(stack.dtype):
                # Sorting a range's whole sample would take longer than the default features do.
                samples += ranges.samples_of(stack, most // 8)
        return sampled_zero(samples)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the features. X may be an iterator."""
        X = as_images(X)
        # Not transform(X): with set_output, that would give a frame without the index of X.
        return self.fit(X)._features_of(X)

    def transform(self, X: Any) -> np.ndarray:
        """Return the ``(images, columns)`` features, as float64."""
        return self._features_of(as_images(X))

    def _features_of(self, X: Any) -> np.ndarray:
        chosen = self._chosen()
        ends: Any = getattr(self, "gray_range_", None)
        out, tally = np.empty((len(X), chosen.width)), np.zeros(2)
        for rows, images, axis in alike_images(X, self.channel_axis, self.ndim):
            stack, binned = Stack(images, None, axis, self.ndim, self.keep), chosen
            if hasattr(self, "gray_range_"):
                try:
                    fitted = fitted_ranges(self)
                    binned = fitted.fill(chosen, stack.dtype).watching(fitted.of_responses(chosen))
                except UnusableError as error:
                    raise ValueError(f"X {error}") from None
            if ends:
                for pixels, weight in ranges.sampled_pixels(stack):
                    tally += np.multiply(ranges.count_outside(pixels, ends), weight)
            options: dict[str, Any] = {"device": self.device, "threads": self.threads}
            options |= {"ndim": self.ndim, "keep": self.keep}
            values = to_host(features(images, binned, channel_axis=axis, **options))
            out[rows] = values[:, : chosen.width]
            tally += values[:, chosen.width :].reshape(-1, 2).sum(0)
        for text in ranges.outside_warning(*tally):
            warnings.warn(text, ReportWarning, stacklevel=4)
        return out

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each column."""
        return np.array(self._chosen().names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def fitted_ranges(fitted: TextureFeatures) -> GrayRanges:
    """Return what ``fit`` chose. A transformer that version 0.2 pickled has only a range."""
    ends = fitted.gray_range_
    zero, responses = getattr(fitted, "zero_", None), getattr(fitted, "response_ranges_", {})
    return GrayRanges((ends,) if ends else (), zeros=(zero,), responses=(responses,))
