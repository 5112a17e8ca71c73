"""A trained model and its file: an NPZ archive of plain arrays and one JSON text."""

import json
import os
import zipfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from gputex import __version__
from gputex.descriptors import parse_features
from gputex.descriptors.columns import Columns, Measure
from gputex.files.paths import PathLike, printable
from gputex.files.read import Reading
from gputex.files.write import seal
from gputex.learning.classify.discriminant import Discriminant, check_method
from gputex.learning.segment.segmenter import Segmenter
from gputex.patterns.spec import Spec, UnknownNameError
from gputex.pipeline.channels import Choice, is_several, listed, parse_channels
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.ranges import Range
from gputex.texture.vectors import features_for

FORMAT_VERSION = 3
ORIGIN = "model"
_HEADER = "gputex-model"
_PARTS = {"classifier": Discriminant, "segmenter": Segmenter}


@dataclass(frozen=True)
class Model:
    """Everything that ``predict`` and ``segment`` need."""

    classes: list[str]
    features: str | None = None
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

    @property
    def has_volumes(self) -> bool:
        """Whether its samples were measured in 3-D."""
        return bool(self.reading.get("volume"))

    @property
    def columns(self) -> Columns:
        """What the classifier takes."""
        chosen = features_for(self.features or "", 3 if self.has_volumes else 2)
        is_wide = is_several(self.channel)
        extra = [Measure(name, parse_features(text)) for name, text in self.extra.items()]
        return Columns([*Columns.of(listed(self.channel) or (), chosen, is_wide), *extra])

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
        """Write the file, atomically."""
        header: dict[str, Any] = {"format_version": FORMAT_VERSION, "version": __version__}
        header |= {each.name: getattr(self, each.name) for each in fields(self)}
        used = parse_features(self.features) if self.features else ()
        header["needs"] = sorted({f.name for f in used if not Spec.registry[f.name].is_built_in()})
        arrays: dict[str, Any] = {}
        for name in _PARTS:
            if (part := header[name]) is not None:
                values = vars(part).items()
                arrays |= {f"{name}.{k}": v for k, v in values if isinstance(v, np.ndarray)}
                header[name] = {k: v for k, v in values if not isinstance(v, np.ndarray)}
        arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with seal.sealed_write(path, ORIGIN) as draft:
            with draft.open("wb") as file:
                np.savez(file, **arrays)
            with zipfile.ZipFile(draft, "a") as archive:
                archive.comment = seal.BLANK.encode()

    def check_pixels(self, kind: str) -> str | None:
        """Why the model does not suit pixels of this ``pixel_type``, if it does not."""
        if self.pixel_type in (None, kind):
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


class _UnusableError(Exception):
    """The file is sound, but cannot be used here."""


def load_model(path: PathLike) -> Model:
    """Read a model that this or any earlier release wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path
        A file from ``gputex train`` or ``Model.save``.

    Returns
    -------
    Model
        With its ``classes`` and ``features``.

    See Also
    --------
    train, gputex.learning.prediction.predict, gputex.learning.segmentation.segment

    Examples
    --------
    >>> gputex.train("photos/", "riu2")[0].save("model.gputex")
    >>> gputex.load_model("model.gputex").classes[:2]
    ['bricks', 'cells']
    """
    name = printable(os.fspath(path))
    if not Path(path).expanduser().is_file():
        raise FileNotFoundError(f"{name} is not a file; make a model with `gputex train`.")
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except _UnusableError as error:
            raise ValueError(f"{name} {error}") from None
        except Exception as error:  # zipfile, zlib, NumPy and json each have their own
            raise ValueError(
                f"{name} is damaged or is not a gputex model; copy it again, or make one with "
                "`gputex train`."
            ) from error


def as_model(model: Model | PathLike) -> Model:
    """The model itself, or the one in this file."""
    return model if isinstance(model, Model) else load_model(model)


def _read(archive: Any) -> Model:
    header = json.loads(archive[_HEADER].tobytes())
    version, release = header.pop("format_version"), header.pop("version", None)
    newer = "was written by a newer gputex ({}); upgrade gputex to use it."
    if version > FORMAT_VERSION:
        raise _UnusableError(newer.format(f"format {version}, past this one's {FORMAT_VERSION}"))
    if version == 1:
        header["ranges"] = (), True
    if missing := [name for name in header.pop("needs", ()) if name not in Spec.registry]:
        raise _UnusableError(
            f"needs {' and '.join(map(repr, missing))}, which is not built in; first import the "
            "module that defines it, or give it to the command as: gputex --plugin FILE.py ..."
        )
    for name, kind in _PARTS.items():
        if header[name] is not None:
            keys = [key for key in archive.files if key.startswith(f"{name}.")]
            header[name] = kind(**header[name], **{k.partition(".")[2]: archive[k] for k in keys})
    ends, by_tile, *zeros = header["ranges"]
    header["ranges"] = GrayRanges.of(ends, *zeros)._replace(by_tile=bool(by_tile))
    header["value_ranges"] = GrayRanges.of(header.get("value_ranges")).ends
    header["channel"] = parse_channels(header["channel"])
    model = Model(**header)
    try:
        _check(model)
    except UnknownNameError:
        if release == __version__:
            raise
        raise _UnusableError(
            newer.format(f"{release}, with features that this one lacks")
        ) from None
    return model


def _check(model: Model) -> None:
    """Refuse settings and arrays that do not fit together."""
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
    if not (expected and count > 1 and all(sound)):
        raise ValueError("the parts of the model do not fit together")
