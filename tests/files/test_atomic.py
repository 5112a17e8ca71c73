import pytest

from gputex.files.write.atomic import atomic_write
from tests import needs


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / f"{'long' * 62}.txt", tmp_path / "link.txt"
    real.touch(0o600)
    needs.symlink(link, real)
    with atomic_write(link) as draft:
        assert draft.suffix == ".txt"
        draft.write_text("new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)
