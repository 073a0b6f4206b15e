"""Find the Linux control groups that limit this process, in either version of their layout."""

from collections.abc import Iterator
from pathlib import Path


def cgroup_folders(
    controller: str,
    root: Path = Path("/sys/fs/cgroup"),
    membership: Path = Path("/proc/self/cgroup"),
) -> Iterator[Path]:
    """The folders of this process's cgroups and of their ancestors; not all need exist."""
    for line in words(membership):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            yield from (root / controllers / folder for folder in (relative, *relative.parents))


def words(path: Path) -> list[str]:
    """The words of a file; none if it cannot be read."""
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []
