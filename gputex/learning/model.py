"""A trained model and its file: an NPZ archive of plain arrays and one JSON text."""

import json
import os
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gputex import __version__
from gputex.descriptors import parse_features
from gputex.files.paths import PathLike, printable
from gputex.files.read import Reading
from gputex.files.write import seal
from gputex.learning.classify.discriminant import Discriminant, check_method
from gputex.learning.segment.patches import Codebook
from gputex.learning.segment.segmenter import Segmenter
from gputex.patterns.spec import Spec, UnknownNameError
from gputex.pipeline.ranges import GrayRanges
from gputex.texture.ranges import Range

FORMAT_VERSION = 2
ORIGIN = "model"
_HEADER = "gputex-model"
_PARTS = {"classifier": Discriminant, "segmenter": Segmenter}


@dataclass(frozen=True)
class Model:
    """Everything that ``predict`` and ``segment`` need."""

    classes: list[str]
    features: str | None = None
    classifier: Discriminant | None = None
    """Of whole samples. A model from strokes has none."""
    segmenter: Segmenter | None = None
    tile: int | None = None
    channel: int | None = None
    pixel_type: str | None = None
    """The only type of pixel that suits the model, if it reads absolute grey levels.

    That is about the classifier, or about the segmenter if there is none.
    """
    paints: list[int] | None = None
    """The value or 0xRRGGBB colour in which each class was painted."""
    axes: str | None = None
    nodata: float | str | None = None
    gray_range: Range | Literal["tile"] | None = None
    """What was chosen for the features that lack one. Format 1 took each tile's own."""
    value_range: Range | None = None
    """That of the training pixels, if the classifier depends on brightness."""

    @property
    def ranges(self) -> GrayRanges:
        if self.gray_range == "tile":
            return GrayRanges(by_tile=True)
        return GrayRanges((self.gray_range,) if self.gray_range else ())

    @property
    def reading_options(self) -> dict[str, Any]:
        """How its training images were read."""
        return {"channel": self.channel, "axes": self.axes, "nodata": self.nodata}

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
        header["gray_range"] = "tile"
    if missing := [name for name in header.pop("needs", ()) if name not in Spec.registry]:
        raise _UnusableError(
            f"needs {' and '.join(map(repr, missing))}, which is not built in; first import the "
            "module that defines it, or give it to the command as: gputex --plugin FILE.py ..."
        )
    for name, kind in _PARTS.items():
        if header[name] is not None:
            keys = [key for key in archive.files if key.startswith(f"{name}.")]
            header[name] = kind(**header[name], **{k.partition(".")[2]: archive[k] for k in keys})
    for name in ("gray_range", "value_range"):
        if header.get(name) not in (None, "tile"):
            low, high = map(float, header[name])
            header[name] = low, high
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
    Reading.check(model.axes, model.nodata)
    count, expected = len(model.classes), []
    if classifier := model.classifier:
        check_method(classifier.method)
        columns = parse_features(model.features or "").width
        prototypes, axes = classifier.prototypes.shape
        expected += [
            (classifier.rooted, (columns,)),
            (classifier.centre, (columns,)),
            (classifier.scale, (columns,)),
            (classifier.axes, (columns, axes)),
            (classifier.whitening, (axes, axes)),
            (classifier.prototypes, (prototypes, axes)),
            (classifier.weights, (prototypes, count)),
            (np.array([classifier.unit, classifier.sharpness]), (2,)),
        ]
    if segmenter := model.segmenter:
        columns = Codebook(segmenter.features).columns
        expected += [(segmenter.weights, (columns, count)), (segmenter.bias, (count,))]
    if model.paints is not None:
        expected.append((np.asarray(model.paints), (count,)))
    sound = [array.shape == shape and np.isfinite(array).all() for array, shape in expected]
    sound += [isinstance(name, str) for name in model.classes]
    sound += [isinstance(number, int | None) for number in (model.tile, model.channel)]
    sound.append(isinstance(model.pixel_type, str | None))
    if not (expected and count > 1 and all(sound)):
        raise ValueError("the parts of the model do not fit together")
