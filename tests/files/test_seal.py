"""A sealed file is known again, whichever release sealed it, until any of it changes."""

import hashlib

import pytest

from gputex.files.write.seal import BLANK, is_unedited, sealed_write

CONTENT = bytes(range(256)) * 2500  # longer than two of the digest's blocks


@pytest.fixture
def sealed(tmp_path):
    path = tmp_path / "a.bin"
    with sealed_write(path, "test") as draft:
        draft.write_bytes(CONTENT + BLANK.encode() + b"end")
    return path


def test_the_digest_stays_what_later_releases_must_recognise(sealed):
    digits = b"8b7ba377d47bdcab40849bb70c6bda9a82dcb8984f955e4f27d65a6a501ed52f"
    assert sealed.read_bytes().endswith(digits + b"end")
    assert is_unedited(sealed, "test")
    assert not is_unedited(sealed, "other")


@pytest.mark.parametrize("place", [0, 2**18 - 1, 2**18, len(CONTENT) - 1, -10, -1])
@pytest.mark.parametrize("change", [b"\xfe", b"", b"\0\0"])
def test_a_changed_lost_or_added_byte_is_seen(sealed, place, change):
    data = sealed.read_bytes()
    sealed.write_bytes(data[:place] + change + data[place:][1:])
    assert not is_unedited(sealed, "test")


def test_a_seal_of_the_bytes_themselves_is_recognised(tmp_path):
    path, start = tmp_path / "a.bin", CONTENT + b"gputex-seal-"
    digits = hashlib.sha256(b"test" + start + b"end").hexdigest().encode()
    path.write_bytes(start + digits + b"end")
    assert is_unedited(path, "test")
    path.write_bytes(b"!" + start[1:] + digits + b"end")
    assert not is_unedited(path, "test")
