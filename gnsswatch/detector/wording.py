"""Lengths, spans of time and lists of satellites, as evidence gives them."""

from collections.abc import Iterable

_TIME_UNITS = (("years", 31_557_600.0), ("days", 86_400.0), ("h", 3600.0), ("s", 1.0), ("ms", 1e-3))


def length(size_m: float) -> str:
    if size_m < 10_000:
        return f"{size_m:.0f} m"
    return f"{size_m / 1000:.1f} km" if size_m < 1e5 else f"{size_m / 1000:.0f} km"


def span(size_s: float) -> str:
    unit, unit_s = next((pair for pair in _TIME_UNITS if abs(size_s) >= 2 * pair[1]), ("us", 1e-6))
    return f"{abs(size_s) / unit_s:.1f} {unit}"


def prn_list(prns: Iterable[int]) -> str:
    return "PRN " + ", ".join(map(str, sorted(prns)))
