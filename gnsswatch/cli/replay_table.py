"""The table that closes a `replay` of many recordings."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gnsswatch.core.errors import InputError

if TYPE_CHECKING:
    from gnsswatch.monitor.replay_many import Replayed

BAD_INPUT, FAILED, NOT_BEGUN = "bad input", "failed", "not begun"

_HEADINGS = ("Run", "Verdict", "Seconds", "Alarm at", "Satellites", "Recording")
_ALIGNMENTS = "<<>>><"


def endings(one: "Replayed") -> list[str]:
    """Its verdict and its kind of error. A run that was cut short has both."""
    verdict = [str(one.summary.verdict)] if one.summary else []
    error = [BAD_INPUT if isinstance(one.error, InputError) else FAILED] if one.error else []
    return verdict + error or [NOT_BEGUN]


def table_lines(results: Sequence["Replayed"]) -> list[str]:
    rows = [_HEADINGS, *map(_cells, results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(_ALIGNMENTS, widths, strict=True))
    counts = Counter(ending for one in results for ending in endings(one))
    tally = ", ".join(f"{count} {ending}" for ending, count in counts.most_common())
    return [*(layout.format(*row).rstrip() for row in rows), f"{tally}."]


def _cells(one: "Replayed") -> tuple[str, ...]:
    ending, summary = ", ".join(endings(one)), one.summary
    if summary is None:
        return "-", ending, "-", "-", "-", str(one.recording)
    return (
        one.folder.name,
        ending + ", interrupted" * (summary.status == "interrupted"),
        f"{summary.duration_s:.2f}",
        "-" if summary.first_alarm_s is None else f"{summary.first_alarm_s:.2f}",
        str(len(summary.satellites)),
        str(one.recording),
    )
