"""Texture features and their default classifier, for scikit-learn."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gputex.arrays import namespace, on_gpu, to_host
from gputex.backends.block import batches
from gputex.learning.discriminant import fit_discriminants
from gputex.learning.recipe import RECIPE, histogram_parts, in_reserve
from gputex.learning.splits import Origins
from gputex.texture.tensors import as_array, as_host_array
from gputex.texture.vectors import DEFAULT_FEATURES, Features, feature_names, features

_STACKED_PIXELS = 1 << 26


class TextureFeatures(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from images to a NumPy array of their features.

    It takes an ``(n, H, W)`` stack or a list of images of any sizes and types, on the host or on
    a GPU, and learns nothing. The parameters are those of :func:`gputex.features`;
    ``channel_axis`` may count the axes of the batch or of one image, so 1 and 0 both suit
    ``(n, C, H, W)``. It leaves grey images in a list as they are.

    >>> images = [np.zeros((32, 32)), np.zeros((40, 64), np.uint8)]
    >>> TextureFeatures("oltp,ulbpm").fit_transform(images).shape
    (2, 38)
    """

    def __init__(
        self,
        features: Features = DEFAULT_FEATURES,
        *,
        channel_axis: int | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.features = features
        self.channel_axis = channel_axis
        self.device = device
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the features' text. There is nothing to learn."""
        self.n_features_out_ = len(feature_names(self.features))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """``(images, columns)`` float64."""
        if hasattr(X, "__dlpack__") and not np.ma.isMaskedArray(X):
            X = as_array(X)
        if getattr(X, "ndim", 0) >= 3 and X.dtype != object:
            return self._of_stack(X)
        if hasattr(X, "columns"):  # as a ColumnTransformer passes it
            X = np.asarray(X).squeeze(1) if len(X.columns) == 1 else np.asarray(X)
        images = [each if np.ma.isMaskedArray(each) else as_array(each) for each in X]
        alike = defaultdict(list)
        for row, image in enumerate(images):
            if image.ndim not in (2, 3):
                raise ValueError(
                    f"sample {row} has the shape {image.shape} and is no image; pass a stack of "
                    "shape (n, H, W) or a list of images. For files, use gputex.extract."
                )
            alike[image.shape, image.dtype, type(image), on_gpu(image)].append(row)
        out = np.empty((len(images), len(feature_names(self.features))))
        for rows in alike.values():
            first = images[rows[0]]
            stack = np.ma.stack if np.ma.isMaskedArray(first) else namespace(first).stack
            for some in batches(len(rows), _STACKED_PIXELS // max(1, first.size)):
                out[rows[some]] = self._of_stack(stack([images[row] for row in rows[some]]))
        return out

    def _of_stack(self, stack: Any) -> np.ndarray:
        axis = self.channel_axis if stack.ndim > 3 else None
        if stack.ndim > (3 if axis is None else 4):
            raise ValueError(
                f"images of shape {tuple(stack.shape[1:])} are not grey; for colour, pass "
                "channel_axis=-1."
            )
        if axis is not None and 0 <= axis < 3 and (axis == 0 or stack.shape[axis + 1] <= 4):
            axis += 1  # it was counted in one image
        options: dict[str, Any] = {"device": self.device, "threads": self.threads}
        return to_host(features(stack, self.features, channel_axis=axis, **options))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each column."""
        return np.array(feature_names(self.features), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that gives probabilities, and takes tensors wherever it takes arrays."""

    def predict(self, X: Any) -> np.ndarray:
        """The class of each sample, ``(samples,)``."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the samples, by weight, whose predicted class is that in ``y``."""
        return super().score(X, as_host_array(y), as_host_array(sample_weight))


class TextureClassifier(Classifier):
    """What ``gputex train`` learns, as a scikit-learn classifier of images.

    ``X`` is as for :class:`TextureFeatures`. ``method`` is ``"kernel"``, ``"lda"`` or
    ``"nearest"``. With ``precomputed=True``, ``X`` holds the rows of those features instead.
    """

    def __init__(
        self,
        features: Features = RECIPE,
        *,
        method: str = "kernel",
        precomputed: bool = False,
        channel_axis: int | None = None,
        device: str = "auto",
    ) -> None:
        self.features = features
        self.method = method
        self.precomputed = precomputed
        self.channel_axis = channel_axis
        self.device = device

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the classes. ``groups`` names each tile's image, for truer confidences."""
        y = validate_data(self, y=as_host_array(y))
        groups = as_host_array(groups)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("there is only one class, and a classifier needs two or more.")
        values = self._values(X)
        check_consistent_length(values, labels, groups)
        rows = np.arange(len(labels))
        images = rows if groups is None else np.unique(groups, return_inverse=True)[1]
        in_order = np.column_stack([rows, rows])  # so that one image's tiles split into runs
        origins = Origins(labels, images, in_order)
        parts, reserve = histogram_parts(self.features), in_reserve(self.features)
        [self.discriminant_] = fit_discriminants(
            values, origins, parts, [self.method], reserve=reserve
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """``(samples, classes)``, in the order of ``classes_``."""
        check_is_fitted(self)
        return self.discriminant_.probabilities(self._values(X))

    def _values(self, X: Any) -> np.ndarray:
        if not self.precomputed:
            options: dict[str, Any] = {"channel_axis": self.channel_axis, "device": self.device}
            return TextureFeatures(self.features, **options).transform(X)
        values, columns = to_host(as_array(X)), len(feature_names(self.features))
        if values.shape[1:] != (columns,):
            raise ValueError(
                f"these features have {columns:,} columns, but X has the shape {values.shape}; "
                "pass the features that X was computed with."
            )
        return values
