"""A trained model, and what it makes of arrays."""

import math
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gputex.core.docstrings import shared_parameters
from gputex.core.errors import ReportWarning, UnusableError
from gputex.core.pixels import pixel_type
from gputex.descriptors import FeatureSet, Invariance, parse_features
from gputex.descriptors.columns import Columns, Measure
from gputex.files.paths import PathLike
from gputex.files.read import Channel, ImageError, Reading, views
from gputex.learning.classify.discriminant import Discriminant, check_method
from gputex.learning.common.cautions import Cautions
from gputex.learning.common.features import measured
from gputex.learning.data.frames import NAME, Frames, counted
from gputex.learning.data.scene import NO_DATA, PageScene
from gputex.learning.model_file import read_model, write_model
from gputex.learning.segment.patches import PATCH
from gputex.learning.segment.segmenter import MAX_CLASSES, Segmenter
from gputex.pipeline.channels import Choice, is_several, listed, parse_channels
from gputex.pipeline.options import Options, check_flat
from gputex.plotting.colours import label_colours
from gputex.texture.channel_ranges import FLOAT, GrayRanges
from gputex.texture.ranges import Range
from gputex.texture.stack import ChannelAxis
from gputex.texture.vectors import features_for


@dataclass(frozen=True)
class Model:
    """What `train` and `TextureClassifier` learn, and what `load_model` reads.

    Its methods take arrays, and give what the commands give for files of the same pixels. An array
    says less than a file does, so:

    - Its channels have no names. For a model that learnt from named ones, give their numbers in
      the model's order, as in ``channel=(2, 0)``. Colours are red, green and blue, and not
      OpenCV's blue, green and red.
    - It has no pixel size and no pyramid. For a model that learnt with ``mpp``, give the array's
      ``pixel_size``. For one that learnt with ``level``, pass that level's pixels and ``level=0``.
    - Only a DataArray declares a value as no data. Give ``nodata``, or use NaN or a masked array.
    - Only a DataArray names its axes. Any other is read by the model's ``axes``, as a ``.npy``
      file is, unless it has a ``channel_axis`` or a last axis of up to four.
    - It has no objects and no step between its slices. A model that learnt with ``masks``, with
      a ``spacing`` along z or in millimetres classifies only files, through
      `gputex.learning.prediction.predict`. For a ``spacing`` within slices, give ``pixel_size``.

    Attributes
    ----------
    classes : list of str
        The names of the classes, in the order of `predict_proba`.
    """

    classes: list[str]
    features: str | FeatureSet | None = None
    """Text, unless an estimator made the model: its features need not have a name."""
    classifier: Discriminant | None = None
    """The classifier of whole samples. A model from strokes has none."""
    segmenter: Segmenter | None = None
    tile: int | None = None
    channel: Choice = None
    pixel_type: str | None = None
    """The only type of pixel that suits the model, if it reads absolute grey levels.

    That is about the classifier, or about the segmenter if there is none.
    """
    paints: list[int] | None = None
    """The value or 0xRRGGBB colour in which each class was painted."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The options that its training images were read with, such as ``axes`` and ``mpp``."""
    has_objects: bool = False
    """Whether its samples were the objects of masks."""
    match: str | None = None
    """The pattern that told which channel each file is, if channels were files."""
    extra: dict[str, str] = field(default_factory=dict)
    """The features of the tints, if the classifier uses colour. Their columns come last."""
    ranges: GrayRanges = GrayRanges()  # noqa: RUF009
    """The grey ranges and zeros that were chosen for the features that lack them.

    Format 1 took each tile's own range, and formats before 3 have no zeros.
    """
    value_ranges: tuple[Range | None, ...] = ()
    """The range of each channel's training pixels, where the classifier depends on brightness."""
    labels: list[Any] | None = None
    """The number that stands for each class, if an estimator was given numbers."""
    filter: str | None = None
    """The filters whose responses the features measure."""
    filter_spacing: Sequence[float] | None = None
    """The size of pixel that an estimator's filters and ``shape`` were given."""
    in_millimetres: bool = False
    """Whether it took the lengths of filters or of ``shape`` from the voxel sizes of scans."""

    @classmethod
    def of_columns(
        cls, columns: Columns, channels: int, ranges: GrayRanges, pixel_types: Collection[str]
    ) -> "Model":
        """Return a model, as yet of no classes, that measures so many channels and then any tints.

        The ranges and the types of pixel are those of the training images.
        """
        features = columns[0].features
        reads_levels = Invariance.GAIN not in features.invariances
        return cls(
            [],
            str(features),
            pixel_type=min(pixel_types) if reads_levels and len(pixel_types) == 1 else None,
            extra={str(m.channel): str(m.features) for m in columns[channels:]},
            ranges=ranges
            if features.lacks_range(FLOAT)
            else ranges._replace(ends=(), by_tile=False),
            filter=str(features.filters) if features.is_filtered else None,
            filter_spacing=features.spacing,
        )

    @property
    def has_volumes(self) -> bool:
        """Whether its samples were measured in 3-D."""
        return bool(self.reading.get("volume"))

    @cached_property
    def columns(self) -> Columns:
        """What the classifier takes."""
        ndim = 3 if self.has_volumes else 2
        chosen = features_for(self.features or "", ndim, self.filter, self.filter_spacing)
        is_wide = is_several(self.channel)
        extra = [Measure(name, parse_features(text)) for name, text in self.extra.items()]
        return Columns([*Columns.of(listed(self.channel) or (), chosen, is_wide), *extra])

    @shared_parameters
    def predict_proba(
        self,
        images: Any,
        *,
        channel_axis: ChannelAxis = None,
        device: str = "auto",
        threads: int | None = None,
        **options: Any,
    ) -> np.ndarray:
        """Return the probability of each class, for each image or tile.

        Parameters
        ----------
        images : array, or a list of arrays
            One ``(H, W)`` image, an ``(n, H, W)`` stack, or a list of images of any sizes. For a
            model of volumes, each is ``(D, H, W)``. A Dask array is computed whole.
        channel_axis : int or str, optional
            The axis of channels, in the array or in each image of a list, or a DataArray's name
            for it. A last axis of up to four is taken for it unasked, as in a ``.npy`` file.
        {device, threads}
        **options
            ``tile``, ``stride``, ``channel`` and the options for reading, such as ``nodata``,
            ``normalize`` and ``pixel_size``, as for `gputex.extract`. They are the model's unless
            they are given, and ``tile=0`` judges each image whole.

        Returns
        -------
        array, shape (n, classes)
            One image gives no ``n``. With a tile, the rows and columns of tiles come before
            ``classes``. A sample with no data gives NaN.

        Warns
        -----
        ReportWarning
            Of images far outside the values trained on, and of grey ones for a model of colour.

        Examples
        --------
        >>> model, _ = gputex.train("photos/", "riu2")
        >>> frames = np.stack(list(gputex.synthetic.textures(128, seed=9).values()))
        >>> model.predict_proba(frames).shape, model.predict_proba(frames, tile=64).shape
        ((6, 6), (6, 2, 2, 6))
        """
        classifier = self.checked_classifier()
        reading = Reading.take(self.read_with(options))
        frames = Frames.of(images, channel_axis, reading.ndim, reading.axes)
        values = self.features_of(frames, device, threads, **options)
        rows = values.reshape(-1, values.shape[-1])
        chances = classifier.probabilities(rows)
        chances[np.isnan(rows).all(axis=1)] = np.nan
        chances = chances.reshape(*values.shape[:-1], len(self.classes))
        return chances[0] if frames.is_one else chances

    def predict(self, images: Any, **options: Any) -> Any:
        """Return the class of each image or tile.

        Parameters
        ----------
        images, **options
            As for `predict_proba`.

        Returns
        -------
        array, shape (n,)
            One whole image gives just its class. With a tile, the rows and columns of tiles are
            two more axes. A sample with no data gives None.

        Examples
        --------
        >>> model, _ = gputex.train("photos/", "riu2,oltp")
        >>> print(model.predict(gputex.synthetic.textures(128, seed=9)["weave"]))
        weave
        """
        chances = self.predict_proba(images, **options)
        found = np.array(self.labels or self.classes)[chances.argmax(axis=-1)]
        is_empty = np.isnan(chances[..., 0])
        return np.where(is_empty, np.array(None), found)[()] if is_empty.any() else found

    @shared_parameters
    def segment(
        self,
        image: Any,
        *,
        smoothing: float = 1,
        channel_axis: ChannelAxis = None,
        device: str = "auto",
        **options: Any,
    ) -> np.ndarray:
        """Return the class of each pixel, as ``gputex segment`` writes it.

        Parameters
        ----------
        image : array, shape (H, W)
            It may also have channels, or be an ``(n, H, W)`` stack.
        smoothing : float
            More gives larger regions, and less keeps smaller ones.
        channel_axis : int or str, optional
            As for `predict_proba`.
        {device}
        **options
            Those of `predict_proba`, but for ``tile``, ``stride`` and ``outliers``.

        Returns
        -------
        array of uint8, shape (H, W)
            Each pixel's place in ``classes``, and 255 for no data. The classes of strokes and of
            masks keep their values if these fit a byte, and no data is the highest value left.

        Examples
        --------
        >>> model, _ = gputex.train("photos/", "riu2")
        >>> found = model.segment(gputex.synthetic.textures(128, seed=9)["weave"])
        >>> found.shape, model.classes[found[64, 64]]
        ((128, 128), 'weave')
        """
        model = self.for_segmenting()
        check_flat(options)
        reading, channels = model._reading_of_arrays(options)
        frames = Frames.of(image, channel_axis, axes=reading.axes)
        values, found = model.legend()[0], []
        for page in frames.pages(channels, reading):
            scene = PageScene(views.Kept(page, reading.keep) if reading.keep else page, channels)
            found.append(values[np.vstack(list(model.class_bands(scene, smoothing, device)))])
        return found[0] if frames.is_one else np.stack(found)

    def checked_classifier(self) -> Discriminant:
        """Return the classifier, or refuse a model that has none."""
        if self.classifier is None:
            raise ValueError(
                "this model was trained on strokes or class masks, so it classifies pixels; use "
                "`gputex segment`."
            )
        return self.classifier

    def features_of(
        self, frames: Frames, device: str, threads: int | None, **options: Any
    ) -> np.ndarray:
        """Return the features of each image, on a last axis. A tile adds two axes before it."""
        tile, stride = options.pop("tile", self.tile) or None, options.pop("stride", None)
        reading, channels = self._reading_of_arrays(options)
        self._check_arrays(reading)
        tiling = Options(reading).with_tile(tile, stride)
        grid = frames.grid(channels, tiling)
        values = np.empty((len(frames.images) * math.prod(grid), self.columns.width))
        cautions = Cautions(frames.numbers, self.value_ranges, bool(self.extra))
        for image in frames.images if isinstance(frames.images, list) else frames.images[:1]:
            if problem := self.check_pixels(pixel_type(image.dtype)):
                raise ImageError(NAME, problem)
        ceiling = reading.keep[1] if reading.keep else math.inf
        for rows, tiles in frames.stacks((*channels, *self.extra), tiling):
            kept = [counted(pixels, reading) for pixels in tiles]
            try:
                values[rows] = measured(kept, self.columns, self.ranges, device, threads, ceiling)
            except UnusableError as error:
                raise ImageError(NAME, str(error)) from None
            cautions.add(rows // math.prod(grid), tiles, reading.keep)
        for text in cautions.texts():
            warnings.warn(text, ReportWarning, stacklevel=3)
        return values.reshape(len(frames.images), *grid, self.columns.width)

    def _check_arrays(self, reading: Reading) -> None:
        """Refuse to classify arrays if that takes what only a file can say."""
        if self.has_objects or self.in_millimetres or reading.voxel_sides[0]:
            learnt = "resampled volumes" if reading.spacing else "scans in millimetres"
            learnt = "the objects of masks" if self.has_objects else learnt
            raise ValueError(
                f"this is a model of {learnt}, so it takes only files; use `gputex predict`."
            )
        if reading.spacing and not reading.pixel_size:
            raise ImageError(NAME, "does not say how large its pixels are; give `pixel_size=`.")

    def _reading_of_arrays(self, options: dict[str, Any]) -> tuple[Reading, tuple[Channel, ...]]:
        """Return how arrays are read with these options, and in which channels."""
        merged = self.read_with(options)
        reading, channel = Reading.take(merged), merged.pop("channel", None)
        if merged:
            raise TypeError(f"a model takes no `{min(merged)}=` for arrays.")
        return reading, listed(parse_channels(channel)) or ()

    def for_segmenting(self) -> "Model":
        """Return the model without its classifier, and that one's type of pixel and outliers."""
        if self.has_volumes:
            raise ValueError(
                "this model learnt from volumes, so cannot segment; use `gputex predict`."
            )
        if self.segmenter is None:
            raise ValueError(
                "this model cannot segment: that needs training on images, not on a table, with at "
                f"most {MAX_CLASSES} classes that each have {PATCH}×{PATCH} patches of data."
            )
        kind = self.segmenter.pixel_type if self.classifier else self.pixel_type
        reading = self.reading | {"outliers": None}
        return replace(self, classifier=None, pixel_type=kind, reading=reading)

    def class_bands(
        self,
        scene: PageScene,
        smoothing: float,
        device: str,
        done: Callable[[int], object] = int,
    ) -> Iterator[np.ndarray]:
        """Return the bands of an image's class numbers, from the top. See ``PageScene.bands``."""
        assert self.segmenter
        if problem := self.check_pixels(pixel_type(scene.page.dtype)):
            raise ImageError(scene.page.path, problem)
        return scene.bands(self.segmenter, smoothing, device, done)

    def legend(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the value that stands for each class number, and the colour of each value.

        Painted classes keep their colour or, where it fits a byte, their value.
        """
        count, paints = len(self.classes), np.array(self.paints or [], int)
        values, colours = np.arange(256, dtype=np.uint8), label_colours(count)
        if self.paints and self.classes[0].startswith("#"):
            colours = (paints[:, None] >> (16, 8, 0) & 255).astype(np.uint8)
        elif self.paints and 0 <= paints.min() <= paints.max() <= 255:
            values[:count] = paints
            values[NO_DATA] = np.setdiff1d(range(256), paints)[-1]
        palette = np.zeros((256, 3), np.uint8)
        palette[values[:count]] = colours
        return values, palette

    def read_with(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return these options, and for the rest those that its training images were read with."""
        if options.get("volume") is not None and bool(options["volume"]) != self.has_volumes:
            learnt = "volumes" if self.has_volumes else "2-D images"
            raise ValueError(f"the model learnt from {learnt}; leave out `volume=`.")
        own = {"channel": self.channel, **self.reading}
        if options.get("level") is not None or options.get("mpp") is not None:
            own |= {"level": None, "mpp": None}
        merged = options | {
            k: v for k, v in own.items() if options.get(k) is None and v is not None
        }
        count = len(listed(self.channel) or ())
        given = listed(parse_channels(merged.get("channel")))
        if given is None:
            merged["channel"] = self.channel
        elif len(given) != count:
            noun = "channels" if count > 1 else "channel"
            raise ValueError(f"the model learnt from {count} {noun}; give `channel=` as many.")
        return merged

    def save(self, path: PathLike) -> None:
        """Write the file that the commands and `load_model` take, atomically."""
        write_model(path, {each.name: getattr(self, each.name) for each in fields(self)})

    def check_unit(self, is_scan: bool) -> str | None:
        """Why the model does not suit a file that has a voxel size, or has none, if it does not."""
        if self.filter_spacing or is_scan == self.in_millimetres:
            return None
        if not is_scan:
            return "has no voxel size, and the model learnt lengths in millimetres."
        if self.columns[0].features.has_lengths:
            return "has a voxel size, and the model learnt lengths in pixels; train on such scans."
        return None

    def check_pixels(self, kind: str) -> str | None:
        """Why the model does not suit pixels of this ``pixel_type``, if it does not."""
        if self.pixel_type in (None, kind) or self.reading.get("normalize"):
            return None
        # Scans hold measurements, which one format stores as integers and another as floats.
        if self.has_volumes and not any(
            f"{each}".endswith("int8") for each in (self.pixel_type, kind)
        ):
            return None
        return (
            f"has {kind} pixels, and the model learnt the grey levels of "
            f"{self.pixel_type} ones; convert the image, or train on images like it."
        )


def brightness_counts(columns: Columns, classifier: Discriminant, channels: int) -> list[bool]:
    """Return, for each of the first so many channels, whether its brightness sways a classifier."""
    blind, used = Invariance.OFFSET | Invariance.GAIN, classifier.scale != 0
    sees = used & columns.each_column(lambda _, feature: blind not in feature.invariances)
    return [bool(sees[columns.places_of(Columns([each]))].any()) for each in columns[:channels]]


def load_model(path: PathLike) -> Model:
    """Read a model that this or any earlier release wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path
        A file from ``gputex train`` or ``Model.save``.

    Returns
    -------
    Model
        With its ``classes``, and with ``predict``, ``predict_proba`` and ``segment`` for arrays.

    See Also
    --------
    train, gputex.learning.prediction.predict, gputex.learning.segmentation.segment

    Examples
    --------
    >>> gputex.train("photos/", "riu2")[0].save("model.gputex")
    >>> gputex.load_model("model.gputex").classes[:2]
    ['bricks', 'cells']
    """
    return read_model(path, _checked_model)


def as_model(model: Model | PathLike) -> Model:
    """The model itself, or the one in this file."""
    return model if isinstance(model, Model) else load_model(model)


def _checked_model(stored: dict[str, Any]) -> Model:
    """Return the model with these fields. Settings and arrays that do not fit are refused."""
    model = Model(**stored)
    Reading.take(Reading(**model.reading)._asdict())
    count, expected = len(model.classes), []
    if classifier := model.classifier:
        check_method(classifier.method)
        columns = model.columns.width
        prototypes, axes = classifier.prototypes.shape
        expected += [
            (classifier.rooted, (columns,)),
            (classifier.centre, (columns,)),
            (classifier.scale, (columns,)),
            (classifier.axes, (columns, axes)),
            (classifier.whitening, (axes, axes)),
            (classifier.prototypes, (prototypes, axes)),
            (classifier.weights, (prototypes, count)),
            (np.array([classifier.unit, classifier.sharpness, classifier.familiar]), (3,)),
        ]
    if segmenter := model.segmenter:
        segmenter.check(len(listed(model.channel) or ()))
        columns = segmenter.codebook.columns
        expected += [(segmenter.weights, (columns, count)), (segmenter.bias, (count,))]
    if model.paints is not None:
        expected.append((np.asarray(model.paints), (count,)))
    sound = [array.shape == shape and np.isfinite(array).all() for array, shape in expected]
    sound += [isinstance(name, str) for name in model.classes]
    sound += [isinstance(text, str | None) for text in (model.pixel_type, model.match)]
    sound.append(isinstance(model.tile, int | None))
    sound.append(len(model.labels or model.classes) == count)
    if not (expected and count > 1 and all(sound)):
        raise ValueError("the parts of the model do not fit together")
    return model
