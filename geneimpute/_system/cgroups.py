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
            # The kernel may say "cpuacct,cpu" of what is mounted as "cpu,cpuacct", or as "cpu".
            names = controllers, ",".join(sorted(controllers.split(","))), controller
            for mount in [root / name for name in names if (root / name).is_dir()][:1]:
                yield from (mount / folder for folder in (relative, *relative.parents))


def words(path: Path) -> list[str]:
    """The words of a file; none if it cannot be read."""
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []
