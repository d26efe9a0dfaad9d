"""The processor's cores, as far as this process may use them."""

import os


def pinnable_cores() -> list[int]:
    """None at all on a system that cannot hold a process to some of its cores."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def usable_cores() -> int:
    return len(pinnable_cores()) or os.cpu_count() or 1
