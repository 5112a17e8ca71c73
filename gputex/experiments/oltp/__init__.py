"""The experiments of the OLTP paper, on its plates or on a user's classes."""

from typing import Any

import numpy as np

from gputex import augment
from gputex.descriptors import Features
from gputex.experiments.choices import Overrides, read_choices
from gputex.experiments.figures import Picture
from gputex.experiments.folder import check_sources, open_classes
from gputex.experiments.leads import with_leads
from gputex.experiments.measurements import Table
from gputex.experiments.methods import methods_text, own_methods
from gputex.experiments.oltp import matching, of_classes, of_plates, paper, tiles
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import Plates
from gputex.experiments.results import Results, Run, beside_paper, on_classes
from gputex.files.paths import PathLike


def reproduce_oltp(
    data: PathLike | None = None,
    *,
    features: Features | None = None,
    classes: PathLike | None = None,
    tile: int | None = None,
    choices: Overrides = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Results:
    """Measure every table and result figure of the OLTP paper, under each reading of it.

    Parameters
    ----------
    data : path, optional
        A folder that holds the scans under their published names. A part that lacks some runs on
        the rest, and is not compared with the paper. With neither this nor `classes`, the textures
        are synthetic.
    features : str, pattern, feature or a sequence of them, optional
        Each gets a row under its own name, and a paired test against each of the paper's methods.
        A histogram is matched by the G statistic, and anything else by Euclidean distance on
        standardised columns, with 0 for an undefined value.
    classes : path, optional
        A folder of images for each class, to run on in place of the scans. Each class gives up to
        100 squares, spread over its images, and each square is treated as a plate with one tile.
        Models and test samples come from different images, or groups; a class with only one image
        is split by region. Images too small for a square are left out and listed.
    tile : int, optional
        With `classes`, the side of the tiles. By default it is 64, or the largest that the images
        have room to rotate.
    choices : path or dict, optional
        Overrides of ``choices.toml``.
    seed : int
        The seed of every random draw.
    device : str
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    **options
        With `classes`, how to read them, as in `gputex.extract`: ``channel``, ``match`` and so on.
        A ``manifest`` stands in for `classes`.

    Returns
    -------
    Results
    """
    check_sources(data, classes, {"tile": tile, **options})
    own_methods(features)  # a mistyped name is refused before any file is read
    run = Run(seed, device)
    if classes is None and "manifest" not in options:
        plates = Plates(data, choices)
        eight_bit = np.zeros((1, 1, 1), np.uint8)  # as all scans are, so no grey range is needed
        setting = Setting(run, plates.choices, features, eight_bit, tiles.TILE)
        parts = list(of_plates.measure(setting, plates))
        results = _results(run, setting, parts, setting.own, "test tiles or windows")
        return beside_paper(results, plates, paper.PRINTED, paper.CLAIMS, paper.REMARKS)

    chosen = read_choices(choices)
    with open_classes(classes, seed, options) as folder:
        squares, large = of_classes.cut(folder, tile, chosen["classes"]["oltp_tiles"])
    setting = Setting(run, chosen, features, squares.pictures, augment.rotated_side(squares.side))
    folder.announce()
    parts = list(of_classes.measure(setting, squares, large))
    results = _results(run, setting, parts, setting.own or ["OLTP"], folder.units)
    return on_classes(results, folder, chosen)


def _results(
    run: Run, setting: Setting, parts: list[Table | Picture], leaders: list[str], units: str
) -> Results:
    """Return the results, with the leads of ``leaders`` over the paper's other methods."""
    baselines = [name for name in setting.features if name not in [*leaders, *setting.own]]
    facts = {
        "Paper": paper.CITATION,
        "Methods": methods_text(setting.features),
        "Classifier": matching.RULE,
        "Repeats": str(setting.repeats),
    }
    return Results(
        "oltp",
        "The OLTP paper's experiments",
        with_leads(parts, leaders, baselines, units),
        facts | run.facts(),
        remarks=setting.notes,
        headlines=("table6", "table6_leads", "leads"),
    )
