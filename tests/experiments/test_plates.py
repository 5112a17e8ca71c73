import numpy as np
import pytest
from PIL import Image

from gputex.experiments.choices import changed_choices, read_choices
from gputex.experiments.plates import ANGLES, Plates


def test_published_names_are_found_in_any_subfolder_and_case(tmp_path, save_scans):
    turns = [f"r/Brick.{angle:03}.TIFF" for angle in ANGLES]
    pictures = save_scans(tmp_path, "a/b/d20.GIF", "D92.tif", "c/1.1.12.tiff", "D200.gif", *turns)
    plates = Plates(tmp_path)
    album = plates.load("plates")
    assert list(album) == ["canvas", "pigskin"]
    np.testing.assert_array_equal(album["canvas"], pictures[:1])
    np.testing.assert_array_equal(plates.load("table3")["brick"], pictures[2:3])
    assert len(plates.load("rotated")["brick"]) == 6
    assert plates.used["rotated"] == {"brick": turns}


def test_missing_files_are_listed_with_their_homes(tmp_path, save_scans, caplog):
    save_scans(tmp_path, "wood.000.tiff", "D20.gif", "copy/D20.tif")
    plates = Plates(tmp_path, {"plates": {"fur": "mine"}})
    assert [list(plates.load(s)) for s in ("plates", "table3", "rotated")] == [["canvas"]] * 2 + [
        []
    ]
    with pytest.raises(FileNotFoundError, match="too few"):
        plates.announce([("Table 6", 1, 2, 20)])
    twins, album, mine, scans, rotated = caplog.messages
    assert "using D20.gif, not copy/D20.tif" in twins
    assert "D92.gif" in album and "tranden" in album and "D20" not in album
    assert "mine; named in your choices" in mine
    assert "1.1.12.tiff" in scans and "volume=textures" in scans
    assert "wood.030.tiff" in rotated and "wood.000" not in rotated and "volume=rotate" in rotated


def test_four_images_come_from_a_folder_or_from_the_choices(tmp_path, save_scans):
    save_scans(tmp_path, *(f"Cork/{n}.png" for n in range(4)), *(f"{n}.png" for n in "abcd"))
    plates = Plates(tmp_path, {"plates": {"wood": list("abcd")}})
    assert {name: len(own) for name, own in plates.load("plates", several=True).items()} == {
        "wood": 4,
        "cork": 4,
    }
    assert len(plates.load("plates")["wood"]) == 1


@pytest.mark.parametrize(
    "pixels", [np.zeros((100, 600), np.uint8), np.zeros((512, 512), np.uint16)]
)
def test_a_scan_that_cannot_serve_is_named(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "D20.png")
    with pytest.raises(ValueError, match=r"D20\.png .* 8-bit scans"):
        Plates(tmp_path).load("plates")


def test_choices_as_notepad_saves_them(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbf[plates]\r\ncanvas = "D21"\r\n')
    assert changed_choices(read_choices(path)) == ["plates.canvas = D21"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("canvas = D21", "not TOML"),
        ('canvas = "D21"', "under the headings"),
        ('plates.canvs = "D21"', "has no 'canvs'"),
        ("plates.canvas = 21", "a name in quotes"),
        ('plates.cork = ["a", "b"]', "list of four"),
        ('readings.snr = "dB"', '"variance ratio" or "decibels"'),
        ("readings.models = []", "a list of both"),
        ("steps.repeats = 0", "above 0"),
        ("steps.repeats = 2.5", "such as 5"),
    ],
)
def test_bad_choices(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_choices(tmp_path / "mine.toml")
