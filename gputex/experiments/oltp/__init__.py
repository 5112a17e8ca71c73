"""The experiments of the OLTP paper."""

from itertools import islice
from os import PathLike

from tqdm import tqdm

from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Table
from gputex.experiments.oltp import labels, paper, tiles, windows
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import Overrides, Plates
from gputex.experiments.results import Results, Run, beside_paper


def reproduce_oltp(
    data: str | PathLike[str] | None = None,
    *,
    choices: Overrides = None,
    seed: int = 0,
    device: str = "auto",
) -> Results:
    """Measure every table and result figure of the OLTP paper.

    ``data`` is a folder that holds the scans under their published names; without it the
    textures are synthetic. ``choices`` overrides ``choices.toml``. A part that lacks some of its
    scans runs on the rest, and is not compared with the paper.
    """
    run = Run(seed, device)
    plates = Plates(data, choices)
    setting = Setting(run, plates.choices["steps"])
    album, scans, rotated = map(plates.load, ("plates", "table3", "rotated"))
    if data is None:
        four = dict(islice(album.items(), len(paper.FOUR)))
    else:
        four = {name: album[name] for name in paper.FOUR if name in album}
    wanted = {section: len(entries) for section, entries in plates.choices.items()}
    # Each part, its images, the fewest that it runs on, and how many the paper's averages cover.
    plan = [
        ("Fig. 3", labels.spectra, four, 1, 0),
        ("Table 3", labels.shares, scans, 1, 0),
        ("Table 4", windows.every_window, four, 2, len(paper.FOUR)),
        ("Fig. 4", windows.random_windows, four, 2, len(paper.FOUR)),
        ("Table 5 and Fig. 6", windows.rotation, rotated, 2, wanted["rotated"]),
        ("Table 6", tiles.equalisation, album, 2, wanted["plates"]),
        ("Table 7 and Fig. 8", tiles.noise, album, 2, wanted["plates"]),
        ("Fig. 9", labels.scaling, four, 1, 0),
        ("Fig. 10", labels.small_noise, four, 1, 0),
    ]
    plates.announce([(title, len(images), least, full) for title, _, images, least, full in plan])

    parts: list[Table | Picture] = []
    for _, measure, images, least, full in tqdm(plan, unit="part", leave=False, disable=None):
        if len(images) < least:
            continue
        for part in measure(setting, images):
            if isinstance(part, Table):
                part.comparable = len(images) >= full
            parts.append(part)

    patterns = ", ".join(f"{name} is {text}" for name, text in setting.specs.items())
    facts = {"Paper": paper.CITATION, "Patterns": patterns, "Repeats": str(setting.repeats)}
    results = Results("oltp", "The OLTP paper's experiments", parts, facts | run.facts())
    results.headlines = ("table6",)
    return beside_paper(results, plates, paper.PRINTED, paper.CLAIMS)
