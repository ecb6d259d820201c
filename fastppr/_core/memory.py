"""How much memory this process may use, so that hopeless requests are refused before they start."""

import contextlib
import functools
import os
from pathlib import Path, PurePosixPath


@functools.cache
def limit(root: Path = Path("/")) -> int:
    """In bytes: the machine's memory, or the limit of a container or job if that is lower."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # a group without a limit says "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> list[Path]:
    """Those of this process's control groups and their ancestors, in versions 1 and 2."""
    membership, files = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = PurePosixPath(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / controllers
            files += [mount / folder / name for folder in (group, *group.parents)]
    return files


def require(size: int, what: str, remedy: str = "") -> None:
    """Raises MemoryError if `what` needs more than `limit()` bytes."""
    if size > limit():
        raise MemoryError(
            f"{what} needs {size / 2**30:,.1f} GiB, but this process may use "
            f"{limit() / 2**30:,.1f} GiB{'; ' * bool(remedy)}{remedy}"
        )
