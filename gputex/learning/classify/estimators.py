"""The default classifier, for scikit-learn."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gputex.backends import settled
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import OF_RESPONSES, Features, FeatureSet
from gputex.descriptors.columns import Columns
from gputex.filters import Filters
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.images import ImageArrays, as_images
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.splits import Origins
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.classify.transformer import TextureFeatures, fitted_ranges
from gputex.learning.common.features import features_of, has_tints
from gputex.learning.common.measuring import tiles_for
from gputex.texture.tensors import as_host_array
from gputex.texture.vectors import features_for

_ROWS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that gives probabilities, and takes tensors wherever it takes arrays."""

    def predict(self, X: Any) -> np.ndarray:
        """The class of each sample, ``(samples,)``."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the samples, by weight, whose predicted class is that in ``y``."""
        return super().score(X, as_host_array(y), as_host_array(sample_weight))


@shared_parameters
class TextureClassifier(Classifier):
    """What ``gputex train`` learns, as a scikit-learn classifier of images.

    Parameters
    ----------
    features : str, Pattern, Feature or a sequence of these, optional
        By default a recipe that also learns from turned, rescaled and noisy copies, and that
        ignores direction, contrast and colour unless they help.
    method : {"kernel", "lda", "nearest"}
        Gaussian ridge regression, the nearest class mean, or the nearest sample.
    precomputed : bool
        Whether X holds ``(samples, columns)`` rows of those features, and not images. With no
        `features`, they are taken as plain numbers.
    channel_axis : int, optional
        As for `TextureFeatures`. The default recipe takes three channels as red, green and blue.
    ndim : {2, 3}
        With 3, X holds volumes. The default recipe is then taken in three planes, with no copies.
    {filter}
        With no `features`, the responses are measured by ``firstorder``.
    {spacing, device}

    Attributes
    ----------
    classes_ : array, shape (classes,)

    See Also
    --------
    train : Learns the same model from class folders.

    Examples
    --------
    >>> pairs = [pair for seed in range(3) for pair in gputex.synthetic.textures(48, seed).items()]
    >>> labels, images = zip(*pairs)
    >>> classifier = gputex.TextureClassifier().fit(images, labels)
    >>> classifier.predict([gputex.synthetic.textures(64, seed=9)["weave"]]).tolist()
    ['weave']
    """

    # What version 0.2 pickled has neither.
    filter: Filters | None = None
    spacing: float | Sequence[float] | None = None

    def __init__(
        self,
        features: Features | None = None,
        *,
        method: str = "kernel",
        precomputed: bool = False,
        channel_axis: int | None = None,
        ndim: int = 2,
        filter: Filters | None = None,
        spacing: float | Sequence[float] | None = None,
        device: str = "auto",
    ) -> None:
        self.features = features
        self.method = method
        self.precomputed = precomputed
        self.channel_axis = channel_axis
        self.ndim = ndim
        self.filter = filter
        self.spacing = spacing
        self.device = device

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the classes. ``groups`` names each tile's image, for truer confidences."""
        y, groups = as_host_array(y), as_host_array(groups)
        if self.precomputed:
            X, y = validate_data(self, as_host_array(X), y, **_ROWS)
        else:
            X, y = as_images(X), validate_data(self, y=y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("there is only one class, and a classifier needs two or more.")
        check_consistent_length(range(len(X)), labels, groups)
        rows = np.arange(len(labels))
        images = rows if groups is None else np.unique(groups, return_inverse=True)[1]
        in_order = np.column_stack([rows, rows])  # so that one image's tiles split into runs
        origins = Origins(labels, images, in_order)
        if not self.precomputed:
            return self._fit_images(X, origins)
        if (chosen := self._chosen()) is None:
            [self.discriminant_] = fit_discriminants(
                X, origins, np.zeros(X.shape[1]), [self.method]
            )
            return self
        recipe = Recipe.of(chosen, ndim=self.ndim)
        if X.shape[1] != recipe.features.width:
            raise ValueError(
                f"these features have {recipe.features.width:,} columns, but X has the shape "
                f"{X.shape}; pass the features that X was computed with."
            )
        columns = Columns.of([None], recipe.features, False)
        [self.discriminant_] = TrainingSet(recipe, columns, X, origins).fit([self.method])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """``(samples, classes)``, in the order of ``classes_``."""
        check_is_fitted(self)
        if self.precomputed:
            values = validate_data(self, as_host_array(X), reset=False, **_ROWS)
        else:
            values = self._rows(as_images(X))
        return self.discriminant_.probabilities(values)

    def _chosen(self) -> FeatureSet | None:
        """Return the features that were asked for, or None for the default recipe."""
        if self.features is None and self.filter is None:
            return None
        features = OF_RESPONSES if self.features is None else self.features
        return features_for(features, self.ndim, self.filter, self.spacing)

    def _fit_images(self, images: Any, origins: Origins) -> Self:
        source = ImageArrays(images, self.channel_axis, self.ndim, self.device)
        recipe = Recipe.of(self._chosen(), ndim=self.ndim)
        if recipe.is_default:
            recipe = Recipe.of(None, *source.least_side_and_colour(), self.ndim)
        self.transformer_ = TextureFeatures(
            recipe.features, channel_axis=self.channel_axis, ndim=self.ndim, device=self.device
        ).fit(images)
        source.ranges = fitted_ranges(self.transformer_)
        self.columns_ = recipe.among(Columns.of([None], recipe.features, False))
        rows = TrainingSet.with_copies(recipe, self.columns_, self._rows(images), origins, source)
        self.discriminant_, self.columns_ = rows.model(self.method)
        self.transformer_.set_params(features=self.columns_[0].features)
        return self

    def _rows(self, images: Any) -> np.ndarray:
        """Return the features of the images, in the order of ``columns_``."""
        columns = self.columns_
        if not has_tints(columns):
            return np.asarray(self.transformer_.transform(images))
        source = ImageArrays(images, self.channel_axis, self.ndim, self.device)
        work = len(images) * source.side**2 * columns.features.cost
        device = settled(self.device, work, columns.features.kernels)
        values = np.empty((len(images), columns.width))
        for rows, tiles in tiles_for(source, np.arange(len(images)), columns):
            values[rows] = features_of(tiles, columns, fitted_ranges(self.transformer_), device)
        return values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = self.precomputed
        tags.input_tags.three_d_array = not self.precomputed
        tags.input_tags.allow_nan = True
        return tags
