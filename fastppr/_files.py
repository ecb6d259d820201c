"""Writing a file so that readers see the old content or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the error that writing `path` would, so that it can come before hours of work."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if os.fspath(path).endswith(("/", os.sep)):
        raise IsADirectoryError(f"cannot write {path}: expected the name of a file, not a folder")
    if Path(path).exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists and is not a regular file")
    for place in (target.parent, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"cannot write {path}: {place} is read-only")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without an error.

    The temporary file has the same folder and suffix, and the permissions of the file it replaces.
    """
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".partial-{secrets.token_hex(6)}{''.join(target.suffixes[-2:])}")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace `path` with `text` in UTF-8, atomically."""
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
