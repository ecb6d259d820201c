import os

import pytest

from fastppr._files import atomic_path, write_text


def test_an_interrupted_write_keeps_the_old_file_and_leaves_no_other(tmp_path):
    path = tmp_path / "results.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        assert temporary.suffix == ".json"
        temporary.write_text("new, but")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "private.txt", tmp_path / "link.txt"
    path.touch(0o600)
    link.symlink_to(path)
    write_text(link, "α")
    assert path.read_bytes() == "α".encode()
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


def test_only_regular_files_in_existing_folders_are_written(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        write_text(tmp_path / "pipe", "text")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        write_text(tmp_path / "nowhere" / "file", "text")
