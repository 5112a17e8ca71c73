"""A model on arrays, learning from masks, and the pictures of a slide."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import gputex
from scripts.benchmarks import commands, inputs
from scripts.benchmarks.job import Effort
from scripts.benchmarks.rows import Call, Row, Target, race

FRAME = 128
TRAIN = "train slides --tile 128 --features riu2 -o model.gputex"
LINES = (
    "predict model.gputex slide.ome.tif -o tiles.csv",
    "predict model.gputex slide.ome.tif -o tiles.csv --overlay tiles.png",
    "map slide.ome.tif -o map.tif --step 8 --features glcm:levels=32:only=contrast",
    "map slide.ome.tif -o map.tif --step 8 --features glcm:levels=32:only=contrast --sheet map.png",
)
"""``slide.ome.tif`` is a colour pyramid of 4096×4096. Each picture is timed with and without."""


def one_frame(is_colour: bool, effort: Effort) -> Iterator[Row]:
    """The default recipe, saved and loaded. In colour, the classes differ in their tints too."""
    frames = inputs.textures(49, FRAME)
    labels = np.arange(len(frames)) % len(inputs.plates())
    if is_colour:
        tints = np.array([[1, 0.9, 0.8], [0.8, 0.9, 1]])[np.arange(len(frames)) // 24 % 2]
        frames = (frames[..., None] * tints[:, None, None]).astype(np.uint8)
        labels = np.arange(len(frames)) // 24 % 2
    estimator = gputex.TextureClassifier(channel_axis=-1 if is_colour else None, device="cpu")
    estimator.fit(frames[1:], labels[1:])
    kind = "colour" if is_colour else "grey"
    with commands.scratch():
        started = time.perf_counter()
        estimator.save("model.gputex")
        yield Row(f"TextureClassifier.save, {kind}", 1 / (time.perf_counter() - started), "")
        model = gputex.load_model("model.gputex")
    assert bool(model.extra) == is_colour
    calls: dict[str, Call] = {
        "predict": partial(model.predict, frames[0], device="cpu", threads=1),
        "segment": partial(model.segment, frames[0], device="cpu"),
    }
    for name, seconds in race(calls, effort.watch, effort.repeats).items():
        row = Row(f"Model.{name}, one {kind} frame of {FRAME}×{FRAME}", 1 / seconds, "frames")
        if name == "predict":
            row.target = Target(1000 * seconds, 10, " ms", at_most=True)
        yield row


def train_on_masks(effort: Effort) -> Row:
    """32 images of 512×512, each with a disc of another texture."""
    count, disc = max(2, round(32 * effort.scale)), inputs.disc(512, 60)
    ground, flaw = inputs.textures(2, 512)
    with commands.scratch():
        for folder in ("images", "masks"):
            Path(folder).mkdir()
        for number in range(count):
            mask = np.roll(disc, 11 * number, axis=1)
            Image.fromarray(flaw * mask + ground * ~mask).save(f"images/{number}.png")
            Image.fromarray(mask).save(f"masks/{number}.png")
        return commands.gputex("train images --truth masks -o model.gputex")


def slide_pictures(effort: Effort) -> Iterator[Row]:
    [grey] = inputs.textures(1, inputs.Input(1, 4096).scaled(effort.scale).side)
    colours = np.dstack([grey, grey // 2, grey])
    with commands.scratch():
        for number, picture in enumerate(inputs.textures(2, 256)):
            Path(f"slides/{number}").mkdir(parents=True)
            Image.fromarray(picture).save(f"slides/{number}/a.png")
        size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
        with tifffile.TiffWriter("slide.ome.tif") as file:
            file.write(colours, subifds=1, tile=(256, 256), metadata=size)
            file.write(colours[::2, ::2], subfiletype=1, tile=(256, 256))
        commands.gputex(TRAIN)
        yield from map(commands.gputex, LINES)


def steps() -> Iterator[tuple[str, Callable[[Effort], Row | Iterator[Row]]]]:
    yield "Model, one grey frame", partial(one_frame, False)
    yield "Model, one colour frame", partial(one_frame, True)
    yield "gputex train --truth", train_on_masks
    yield "gputex predict --overlay and map --sheet", slide_pictures
