"""A model as a scikit-learn classifier."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import pixel_type
from gputex.descriptors import OF_RESPONSES, Features, FeatureSet
from gputex.descriptors.columns import Columns
from gputex.files.paths import PathLike
from gputex.filters import Filters
from gputex.learning.classify.base import Classifier
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.images import ImageArrays, alike_images, as_images
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.splits import Origins
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.classify.transformer import TextureFeatures, fitted_ranges
from gputex.learning.data.frames import Frames
from gputex.learning.data.squares import HeldSquares
from gputex.learning.model import Model, brightness_counts
from gputex.learning.segment.segmenter import MAX_CLASSES, Segmenter
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.ranges import SAMPLE_VALUES, Range, Sample, percentile_range, samples_of
from gputex.texture.stack import Stack
from gputex.texture.tensors import as_host_array
from gputex.texture.vectors import features_for

_ROWS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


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
    load_model : Reads the file of `save`, and predicts with no scikit-learn.

    Notes
    -----
    Learning to segment takes a second or more, so `fit` only keeps about 16,000 squares of 30×30
    pixels. They are learnt from, and dropped, at the first `segment` or `save`, or when it is
    pickled.

    Examples
    --------
    >>> pairs = [pair for seed in range(3) for pair in gputex.synthetic.textures(48, seed).items()]
    >>> labels, images = zip(*pairs)
    >>> classifier = gputex.TextureClassifier().fit(images, labels)
    >>> classifier.predict([gputex.synthetic.textures(64, seed=9)["weave"]]).tolist()
    ['weave']
    """

    # What version 0.2 pickled has none of these.
    filter: Filters | None = None
    spacing: float | Sequence[float] | None = None
    _pixel_types: frozenset[str] = frozenset()
    _value_ranges: tuple[Range | None, ...] = ()
    _segmenter: Segmenter | HeldSquares | None = None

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
        self._pixel_types, self._value_ranges, self._segmenter = frozenset(), (), None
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
            values = self._rows(self._model(), as_images(X))
        return self.discriminant_.probabilities(values)

    def segment(self, image: Any, *, smoothing: float = 1) -> np.ndarray:
        """Return each pixel's place in ``classes_`` as uint8, and 255 where there is no data.

        The image is ``(H, W)``, or has channels as one of X does. More ``smoothing`` gives larger
        regions.
        """
        model = replace(self._model(), segmenter=self._learnt_segmenter())
        [(_, stack, axis)] = alike_images(as_images([image]), self.channel_axis, self.ndim)
        return model.segment(stack, smoothing=smoothing, channel_axis=axis, device=self.device)[0]

    def save(self, path: PathLike) -> None:
        """Write the file that `load_model`, ``gputex predict`` and ``gputex segment`` take."""
        replace(self._model(), segmenter=self._learnt_segmenter()).save(path)

    def _model(self) -> Model:
        """Return what was fitted as a model, without its segmenter."""
        check_is_fitted(self)
        if not self.precomputed:
            columns, ranges = self.columns_, fitted_ranges(self.transformer_)
        elif chosen := self._chosen():
            columns, ranges = Columns.of([None], chosen, False), GrayRanges()
        else:
            raise ValueError(
                "these rows are plain numbers, which no image gives; name their `features=`."
            )
        labels = self.classes_.tolist()
        classes = list(map(str, labels))
        return replace(
            self._measuring(columns, ranges, self._pixel_types),
            classes=classes,
            classifier=self.discriminant_,
            value_ranges=self._value_ranges,
            labels=None if labels == classes else labels,
        )

    def _measuring(
        self, columns: Columns, ranges: GrayRanges, pixel_types: Collection[str] = ()
    ) -> Model:
        """Return a model of no classes, which measures these columns."""
        return replace(
            Model.of_columns(columns, 1, ranges, pixel_types),
            features=columns[0].features.unfiltered,
            reading={"volume": True} if self.ndim == 3 else {},
        )

    def _learnt_segmenter(self) -> Segmenter | None:
        if isinstance(self._segmenter, HeldSquares):
            self._segmenter = self._segmenter.learn(self.device)
        return self._segmenter

    def __getstate__(self) -> dict[str, Any]:
        """Return the state, with a segmenter in place of any pixels of the training images."""
        self._learnt_segmenter()
        return dict(super().__getstate__())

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
        columns = recipe.among(Columns.of([None], recipe.features, False))
        values = self._rows(self._measuring(columns, source.ranges), images)
        rows = TrainingSet.with_copies(recipe, columns, values, origins, source)
        self.discriminant_, self.columns_ = rows.model(self.method)
        self.transformer_.set_params(features=self.columns_[0].features)
        alike = images if isinstance(images, list) else [images]
        self._pixel_types = frozenset(pixel_type(each.dtype) for each in alike)
        [is_swayed] = brightness_counts(self.columns_, self.discriminant_, 1)
        self._value_ranges = (
            (source.ranges.of_channel(0) or self._range_of(images),) if is_swayed else ()
        )
        if self.ndim == 2 and len(self.classes_) <= MAX_CLASSES:
            self._segmenter = HeldSquares.of(source, origins.labels, self._pixel_types)
        return self

    def _range_of(self, images: Any) -> Range:
        """Return the range of the training pixels."""
        samples = list[Sample]()
        for _, batch, axis in alike_images(images, self.channel_axis, self.ndim):
            stack = Stack(batch, None, axis, self.ndim)
            samples += samples_of(stack, SAMPLE_VALUES * stack.count // len(images))
        return percentile_range(samples)

    def _rows(self, model: Model, images: Any) -> np.ndarray:
        """Return the features that a model takes of the images."""
        values, numbers = np.empty((len(images), model.columns.width)), np.arange(len(images))
        for rows, stack, axis in alike_images(images, self.channel_axis, self.ndim):
            frames = Frames.of(stack, axis, self.ndim)._replace(numbers=numbers[rows].tolist())
            values[rows] = model.features_of(frames, self.device, self.transformer_.threads)
        return values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = self.precomputed
        tags.input_tags.three_d_array = not self.precomputed
        tags.input_tags.allow_nan = True
        return tags
