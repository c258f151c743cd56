"""The cores and the memory that this process may use. A container's limits count."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 8 << 30


@cache
def usable_cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def usable_memory() -> int:
    """Return the memory limit in bytes, however much of it is in use."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for file in _MEMORY_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(file).read_text()))
    return min(limits, default=_ASSUMED_MEMORY)
