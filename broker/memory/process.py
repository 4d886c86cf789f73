"""How much memory this process takes, and how much the system lets it take."""

import mmap
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


def resident_bytes() -> int:
    """The process's resident size; where the system does not tell, its peak."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@cache
def allowed_bytes() -> int:
    """The least of the machine's memory, the container's or service's limit, and `ulimit`'s."""
    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *cgroup_limits(Path("/"))]
    limits += [resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and those above it, in either version."""
    groups = {PurePosixPath()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                group = PurePosixPath(path).relative_to("/")
                groups |= {group, *group.parents}
    for group in groups:
        for name in (f"{group}/memory.max", f"memory/{group}/memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # "max" is no limit
                yield int((root / "sys/fs/cgroup" / name).read_text())
