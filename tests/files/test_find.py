import os
from collections import Counter
from pathlib import Path

import pytest

from gputex.files.find import find_images
from gputex.files.paths import read_list
from tests import needs


def make(root, *names, content=b""):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def listed(paths, **options):
    return [(found.name, found.label) for found in find_images(paths, **options)]


def test_names_are_relative_sorted_and_labelled_by_class_folder(tmp_path):
    names = ["a b.PNG", "a-b/1.png", "a.Jpeg", "a/deep/er.tif", "a/z.npy", "a0.bmp", "木/=1,'2.gif"]
    make(tmp_path, *names)
    assert names == sorted(names)
    labels = [None, "a-b", None, "a", "a", None, "木"]
    assert listed(tmp_path) == list(zip(names, labels, strict=True))


def test_hidden_files_and_non_images_are_counted(tmp_path):
    make(tmp_path, "a.png", "._a.png", ".cache/b.png", "__MACOSX/a.png", "out/c.png", "Thumbs.db")
    make(tmp_path, "cars.txt", content=b"BMW and others, all on one long line")
    make(tmp_path, "scan.001", "photo.nef", content=b"II*\0")
    (os.mkfifo if os.name == "posix" else Path.touch)(tmp_path / "pipe")
    passed = Counter()
    found = listed(tmp_path, exclude=[tmp_path / "out"], passed_over=passed)
    assert found == [("a.png", None), ("scan.001", None)]
    assert passed == {"hidden": 3, "not images": 3, ".nef": 1}


def test_links_are_followed_once_and_loops_end(tmp_path):
    make(tmp_path, "in/real/a.png", "elsewhere/b.png", "beside.png")
    links = {"in/alias": "in/real", "in/real/up": "in", "in/top": ".", "in/self": "in/self"}
    links |= {"in/far": "elsewhere", "elsewhere/back": "in", "elsewhere/again": "elsewhere"}
    for link, target in links.items():
        needs.symlink(tmp_path / link, tmp_path / target)
    assert listed(tmp_path / "in") == [("far/b.png", "far"), ("real/a.png", "real")]


@pytest.mark.parametrize(("whole", "part"), ["ab", "ba"])
def test_links_to_a_folder_and_to_part_of_it_lose_nothing(tmp_path, whole, part):
    make(tmp_path, "far/top.png", "far/sub/deep.png")
    (tmp_path / "in").mkdir()
    needs.symlink(tmp_path / "in" / whole, tmp_path / "far")
    needs.symlink(tmp_path / "in" / part, tmp_path / "far/sub")
    needs.symlink(tmp_path / "far/sub/up", tmp_path / "far")
    names = [name.rpartition("/")[2] for name, _ in listed(tmp_path / "in")]
    assert sorted(names) == ["deep.png", "top.png"]


def test_a_list_holds_the_names_as_the_disk_has_them():
    assert read_list(b'\xef\xbb\xbf"a b.png"\r\n\r\ncaf\xe9.png \r\xc3\xa9.png') == [
        "a b.png",
        "caf\udce9.png",
        "é.png",
    ]
    with pytest.raises(ValueError, match="UTF-8"):
        read_list("a.png\n".encode("utf-16"))


def test_several_inputs_never_collide_or_repeat(tmp_path):
    make(tmp_path, "cats/0.png", "dogs/0.png", "dogs/old/0.png", "notes.txt")
    inputs = [tmp_path / name for name in ("dogs", "cats", "dogs/old", "cats/0.png", "notes.txt")]
    assert listed(inputs) == [
        ("cats/0.png", "cats"),
        ("dogs/0.png", "dogs"),
        ("dogs/old/0.png", "old"),
    ]
    assert listed(tmp_path.glob("*/0.png")) == [("cats/0.png", "cats"), ("dogs/0.png", "dogs")]
    assert listed(tmp_path / "cats/0.png") == [("0.png", None)]


def test_a_name_that_is_not_utf8_is_spelled_out(tmp_path):
    needs.posix("names that are bytes")
    make(tmp_path, os.fsdecode(b"\xe9t\xe9/caf\xe9.png"))
    [found] = find_images(tmp_path)
    assert (found.name, found.label) == (r"\xe9t\xe9/caf\xe9.png", r"\xe9t\xe9")
    os.stat(found.path)  # noqa: PTH116


def test_a_missing_input_is_refused_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        find_images(tmp_path / "nowhere")
    assert listed(tmp_path / "nowhere", missing_ok=True) == [("nowhere", None)]
