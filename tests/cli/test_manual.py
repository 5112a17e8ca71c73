"""The manual's console examples run, top to bottom on each page, and print what it shows."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gputex import synthetic
from gputex.demo import write_photos

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```console\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if EXAMPLE.search(page.read_text("utf-8"))]
PUBLIC = {
    "cells/": "cells/*",
    "textures/": "colour/*.png",
    "slides/": "slides/*.svs",
    "scans/": "volumes/nrrd/brain1_*.nrrd",
    "ct/": "volumes/dicom/*",
    "ct_mask.nii.gz": "volumes/ct_mask.nii.gz",
    "ct_rtstruct.dcm": "volumes/ct_rtstruct.dcm",
    "landsat.tif": "rasters/RGB.byte.tif",
}
"""The public files that the manual calls by each name."""


def write_own_files():
    write_photos(Path("photos"))
    fresh = synthetic.textures(256, seed=9)
    Path("new").mkdir()
    Image.fromarray(fresh["weave"]).save("new/weave.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256), "u1")).save(
        "new/noise.png"
    )
    truth = np.kron([[0, 1], [2, 3]], np.ones((128, 128))).astype("u1")
    parts = [fresh[name] for name in ("weave", "ripples", "cells", "gravel")]
    Image.fromarray(np.choose(truth, parts)).save("scene.png")
    Image.fromarray(truth).save("truth.png")


def copy_public_files(request, command):
    for name, pattern in PUBLIC.items():
        if f" {name}" in command and not Path(name).exists():
            Path(name if name.endswith("/") else ".").mkdir(exist_ok=True)
            for file in request.getfixturevalue("data").glob(pattern):
                shutil.copy(file, name)


def steady(text):
    """Return the lines without what differs between machines: times, rates and decimals."""
    text = re.sub(r" in [\d.]+ s( \(\S+ images/s\))?( on [\w:]+)?", "", text)
    return [" ".join(re.sub(r"\d+\.\d+", "N", line).split()) for line in text.splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_console_examples_print_what_the_manual_shows(gputex, request, page):
    write_own_files()
    transcript = "".join(EXAMPLE.findall(page.read_text("utf-8"))).replace("\\\n", "")
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        program, _, arguments = command.partition(" ")
        copy_public_files(request, command)
        if program == "cat":
            printed = Path(arguments).read_text("utf-8")
        else:
            status, out, said = gputex(arguments)
            assert (program, status) == ("gputex", 0), said
            printed = said + out
        lines = steady(printed)
        assert [line for line in steady(shown) if line not in lines] == [], printed
