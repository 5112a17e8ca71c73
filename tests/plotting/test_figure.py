import warnings

import pytest

from gputex.plotting.figure import drawing, shorten


@pytest.mark.parametrize("names", [("木", "石"), ("\U000f0001", "\U000f0002"), ("$\\a$", "$\\b$")])
def test_different_names_are_drawn_differently(tmp_path, names):
    for index, name in enumerate(names):
        with (
            warnings.catch_warnings(action="error"),
            drawing(tmp_path / f"{index}.png", "test", 1, 1) as fig,
        ):
            fig.suptitle(shorten(name, 20))
    assert (tmp_path / "0.png").read_bytes() != (tmp_path / "1.png").read_bytes()


def test_long_text_keeps_its_ends():
    assert shorten("béton\n  armé, coffré", 11) == "béton…offré"
