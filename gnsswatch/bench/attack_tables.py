"""The attack bench's results as tables of text, for the terminal and for the page."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gnsswatch.bench.figures import ClassFigures, FalseAlarmRate, Share, Spread
from gnsswatch.bench.judging import CLEARING_S, LIMITS_S, POSITION_LIMIT_M, TIME_LIMIT_NS
from gnsswatch.bench.scoring import DetectorResults, Results, Score
from gnsswatch.detector.model import CLASS_NAMES

TRAINING_SEEDS_BELOW = 100_000

_NONE = "-"
_MAX_LISTED = 500
_MAX_LISTED_IN_TERMINAL = 40
_LIMIT_WORDS = {
    "unaligned": "Unaligned spoofers from +1 dB, and meaconing,",
    "jamming": "Jamming",
    "from_start": "Spoofers that are on from the start",
}


class Table(NamedTuple):
    heading: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def provenance(results: Results) -> list[str]:
    setup = results.setup
    lines = [f"Model {setup.model}, gnsswatch {setup.code}."]
    if setup.first_seed is None:
        return ["The data is the recordings of a manifest, which also gives the truth.", *lines]
    if setup.first_seed < TRAINING_SEEDS_BELOW:
        lines.append(f"Seeds below {TRAINING_SEEDS_BELOW} may have been used in training.")
    return [
        f"The data is simulated ({setup.generator} generator, seeds from {setup.first_seed}). "
        "It says nothing of false alarms under a real sky.",
        *lines,
    ]


def headline(results: Results) -> str:
    total, parts = results.detector.total, []
    if total.caught.of:
        parts.append(f"{total.caught.count} of {total.caught.of} attacks caught")
    if (rate := total.false_alarms).hours:
        parts.append(f"{rate.count} false alarm{'s' * (rate.count != 1)} in {rate.hours:.3g} benign hours")
    return "; ".join(parts)


def label(detector: DetectorResults) -> str:
    origin = {None: "", "training": ", as trained", "matching": ", matched"}[detector.threshold_from]
    return detector.name + origin


def summary(results: Results) -> Table:
    total, epochs = results.detector.total, results.epochs
    rows = [
        ("Attacks caught", _percent(total.caught)),
        ("Spoofing and jamming told apart", _percent(total.told_apart)),
        ("Time to alarm: median / 95% / worst", _spread(total.delay_s, ".2f", " s")),
        *[
            (f"{_LIMIT_WORDS[limit]} within {LIMITS_S[limit]:g} s", _percent(within))
            for limit, within in total.within_limit.items()
        ],
        (
            f"Pushes caught before {POSITION_LIMIT_M:g} m or {TIME_LIMIT_NS:g} ns",
            _percent(total.pushes_in_time),
        ),
        ("Position error at the alarm: median / 95% / worst", _spread(total.position_error_m, ".1f", " m")),
        ("Time error at the alarm: median / 95% / worst", _spread(total.time_error_ns, ".0f", " ns")),
        ("Alarm held while the attack lasted", _percent(total.held)),
        ("Alarm cleared after it", _percent(total.cleared)),
        ("False alarms in benign runs", _rate(total.false_alarms)),
        ("False alarms in the lead-ins of attacks", _rate(total.lead_in_false_alarms)),
        ("Benign time that was undecided", _undecided(results)),
        ("Per-epoch accuracy, macro F1", _classes(epochs.accuracy, epochs.macro_f1)),
        (
            "The same at the papers' class balance",
            _classes(epochs.paper_balance_accuracy, epochs.paper_balance_macro_f1),
        ),
    ]
    return Table("Summary", "", (), [row for row in rows if row[1] != _NONE])


def attacks(results: Results) -> Table:
    def row(name: str, one: Score) -> list[str]:
        limits = one.within_limit.values()
        in_limit = Share(sum(s.count for s in limits), sum(s.of for s in limits), None)
        errors = [
            f"{s.worst:.0f} {unit}"
            for s, unit in ((one.position_error_m, "m"), (one.time_error_ns, "ns"))
            if s
        ]
        return [
            name,
            *map(_count, (one.caught, one.told_apart)),
            _spread(one.delay_s, ".1f"),
            *map(_count, (in_limit, one.pushes_in_time)),
            ", ".join(errors) or _NONE,
            *map(_count, (one.held, one.cleared)),
        ]

    return Table(
        "Attacks",
        "Delay is median / 95% / worst of those caught. Against a limit, a miss counts as late. "
        f"Clearing counts in runs that go on for {CLEARING_S:g} s after the attack.",
        (
            *("Family", "Caught", "Told apart", "Delay (s)", "In limit"),
            *("Push in time", "Worst error", "Held", "Cleared"),
        ),
        [row(name, one) for name, one in _with_total(results.detector) if one.caught.of],
    )


def benign(results: Results) -> Table:
    figures: dict[str, ClassFigures] = results.epochs_by_family
    return Table(
        "Benign runs",
        "The bound is the exact one-sided Poisson one.",
        ("Family", "Runs", "Hours", "False alarms", "An hour", "95% bound", "Epochs right"),
        [
            (
                name,
                str(one.runs - one.caught.of),
                f"{rate.hours:.3g}",
                str(rate.count),
                f"{rate.per_hour:.2f}",
                f"{rate.upper_95_per_hour:.2f}",
                _NONE if name not in figures or (right := figures[name].accuracy) is None else f"{right:.2%}",
            )
            for name, one in _with_total(results.detector)
            if (rate := one.false_alarms).hours
        ],
    )


def comparison(results: Results) -> Table:
    return Table(
        "Beside the baselines",
        "Any alarm of a baseline counts as a catch. A matched threshold is set with hindsight: "
        "as low as it can be, with no more false alarms than gnsswatch has in these benign runs.",
        (
            *("Detector", "Threshold", "Caught", "Missed", "Median delay (s)"),
            *("Push in time", "False alarms", "In lead-ins"),
        ),
        [
            (
                label(detector),
                _NONE if detector.threshold is None else f"{detector.threshold:.3g}",
                _percent(detector.total.caught),
                str(len(detector.misses)),
                f"{detector.total.delay_s.median:.2f}" if detector.total.delay_s else _NONE,
                _count(detector.total.pushes_in_time),
                str(detector.total.false_alarms.count),
                str(detector.total.lead_in_false_alarms.count),
            )
            for detector in (results.detector, *results.baselines)
        ],
    )


def confusion(results: Results) -> Table:
    counts = results.epochs.confusion
    return Table(
        "Classes, epoch by epoch",
        "Judged channel-epochs. A row is the true class, and a column the model's.",
        ("", *CLASS_NAMES),
        [(name, *(f"{n:,}" for n in row)) for name, row in zip(CLASS_NAMES, counts, strict=True) if any(row)],
    )


def failures(results: Results, most: int = _MAX_LISTED) -> Table:
    detector = results.detector
    rows = [
        (what, one.family, one.name, "" if one.t_s is None else f"{one.t_s:.2f}", one.detail)
        for what, some in (
            ("missed", detector.misses),
            ("false alarm", detector.false_alarms),
            ("not judged", results.unjudged),
        )
        for one in some
    ]
    caption = f"The first {most} of {len(rows)}. The JSON has them all." if len(rows) > most else ""
    return Table(
        "Misses and false alarms", caption, ("What", "Family", "Run", "At (s)", "Detail"), rows[:most]
    )


def terminal_lines(results: Results) -> Iterator[str]:
    tables = (attacks, benign, comparison, confusion)
    for table in (
        *(one(results) for one in tables),
        failures(results, _MAX_LISTED_IN_TERMINAL),
        summary(results),
    ):
        if table.rows:
            # A manifest's names are the user's text, which must not steer the terminal.
            rows = [
                ["".join(char if char.isprintable() else " " for char in cell) for cell in row]
                for row in (table.columns, *table.rows)
                if row
            ]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            yield table.heading
            yield from textwrap.wrap(table.caption, 110)
            yield from ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
            yield ""
    yield from provenance(results)


def _with_total(detector: DetectorResults) -> list[tuple[str, Score]]:
    return [*detector.families.items(), ("All", detector.total)]


def _count(part: Share) -> str:
    return f"{part.count}/{part.of}" if part.of else _NONE


def _percent(part: Share) -> str:
    return f"{_count(part)} ({part.rate:.1%})" if part.of else _NONE


def _spread(values: Spread | None, style: str, unit: str = "") -> str:
    if values is None:
        return _NONE
    return " / ".join(format(value, style) for value in (values.median, values.p95, values.worst)) + unit


def _rate(rate: FalseAlarmRate) -> str:
    if not rate.hours:
        return _NONE
    return f"{rate.count} in {rate.hours:.3g} h; under {rate.upper_95_per_hour:.2f} an hour at 95%"


def _undecided(results: Results) -> str:
    hours = results.detector.total.false_alarms.hours
    return f"{results.benign_undecided_hours / hours:.1%}" if hours else _NONE


def _classes(accuracy: float | None, macro_f1: float | None) -> str:
    return _NONE if accuracy is None else f"{accuracy:.2%}, {macro_f1:.3f}"
