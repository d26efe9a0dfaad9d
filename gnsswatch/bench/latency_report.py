"""`bench latency`'s results for people, of one machine or of several side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from gnsswatch.bench.epoch_latency import MOST_LOAD, TOTAL, Setting, Spread
from gnsswatch.bench.latency import Latency
from gnsswatch.bench.live_latency import TARGET_MS
from gnsswatch.core.constants import EPOCH_S
from gnsswatch.store.page import Figure, Page

_SPREAD_HEADINGS = ("p50", "p99", "p99.9", "max")
_COLOUR = "#27496d"

Results = Mapping[str, Latency]
"""By name."""


class Table(NamedTuple):
    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def answer(result: Latency) -> str:
    sustained = [(one.sample_rate_hz, one.channels) for one in result.settings if one.is_sustained]
    if not result.settings:
        return "No epochs were timed."
    if not sustained:
        return (
            f"One core does not sustain {_label(result.settings[0])}: it would be over {MOST_LOAD:.0%} busy."
        )
    best = next(one for one in result.settings if (one.sample_rate_hz, one.channels) == max(sustained))
    limit = ", the most that was tried" * (best is result.settings[-1])
    return (
        f"One core sustains {_label(best)}{limit}. It is {best.clean.load:.0%} busy under a clean sky, "
        f"and {best.attacked.load:.0%} under attack."
    )


def terminal_lines(results: Results) -> Iterator[str]:
    for table in _tables(results):
        widths = [max(map(len, column)) for column in zip(table.columns, *table.rows, strict=True)]
        yield from ("", table.heading)
        for first, *rest in (table.columns, *table.rows):
            yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
    for name, result in results.items():
        yield from ("", *(f"{name}: " * (len(results) > 1) + line for line in _sentences(result)))


def write_plot(results: Results, path: Path) -> None:
    page = Page("gnsswatch: latency")
    for name, result in results.items():
        page.banner(name, _sentences(result), _COLOUR)
    page.figure(
        "Time for one epoch",
        f"Under a clean sky. The dashed line is the deadline of {1e3 * EPOCH_S:g} ms.",
        _figure(results),
    )
    for table in _tables(results):
        page.table(table.heading, "", table.columns, table.rows)
    page.write(path)


def _sentences(result: Latency) -> Iterator[str]:
    if machine := result.machine:
        vectors = ", ".join(machine.vector_instructions) or "no vector instructions listed"
        versions = ", ".join(f"{name} {number}" for name, number in machine.versions.items())
        yield f"{machine.cpu}, {machine.cores} cores; {vectors}; {versions}."
    if result.start_up_s is not None and result.compilation_s is not None:
        yield f"Start-up takes {result.start_up_s:.1f} s. Compiling adds {result.compilation_s:.0f} s, once."
    if result.epochs and None not in (result.median_ms, result.p99_ms, result.worst_ms):
        yield (
            f"Live, {result.epochs} epochs: median {result.median_ms:.0f} ms, p99 {result.p99_ms:.0f} ms "
            f"(the target is {TARGET_MS:g}), worst {result.worst_ms:.0f} ms."
        )
        yield (
            "No alarm was raised." if result.alarm_ms is None else f"The alarm took {result.alarm_ms:.0f} ms."
        )
    yield answer(result)


def _label(setting: Setting) -> str:
    return f"{setting.sample_rate_hz / 1e6:g} Msps with {setting.channels} channels"


def _cells(spread: Spread | None) -> list[str]:
    return [f"{ms:.2f}" for ms in astuple(spread)] if spread else ["-"] * len(_SPREAD_HEADINGS)


def _tables(results: Results) -> Iterator[Table]:
    """One for each setting, with the machines side by side, and then one of them all."""
    by_setting: dict[tuple[float, int], dict[str, Setting]] = {}
    for name, result in results.items():
        for setting in result.settings:
            by_setting.setdefault((setting.sample_rate_hz, setting.channels), {})[name] = setting
    totals, is_alone = [], len(results) == 1
    for _, settings in sorted(by_setting.items()):
        first = next(iter(settings.values()))
        columns = [
            f"{name} " * (not is_alone and not n) + h
            for name in settings
            for n, h in enumerate(_SPREAD_HEADINGS)
        ]
        rows = [
            [stage, *(cell for one in settings.values() for cell in _cells(one.clean.stages.get(stage)))]
            for stage in first.clean.stages
        ]
        yield Table(f"{_label(first)}, clean sky, ms", ["Stage", *columns], rows)
        totals += [
            [
                _label(one) + f", {name}" * (not is_alone),
                f"{one.opening_ms:.0f}",
                *(
                    cell
                    for spell in (one.clean, one.attacked)
                    for cell in (
                        _cells(spell.stages.get(TOTAL))[1],
                        f"{spell.missed_deadlines}/{spell.epochs}",
                        f"{spell.load:.1%}",
                    )
                ),
            ]
            for name, one in settings.items()
        ]
    if totals:
        spells = (f"{sky}{what}" for sky in ("Clean", "Attacked") for what in (" p99 ms", " missed", " load"))
        yield Table("Whole epochs", ["Setting", "First 2 s, ms", *spells], totals)


def _figure(results: Results) -> Figure:
    traces = [
        {
            "type": "bar",
            "name": f"{name} " * (len(results) > 1) + heading,
            "x": [_label(one) for one in result.settings if TOTAL in one.clean.stages],
            "y": [
                astuple(one.clean.stages[TOTAL])[n] for one in result.settings if TOTAL in one.clean.stages
            ],
        }
        for n, heading in enumerate(_SPREAD_HEADINGS)
        for name, result in results.items()
    ]
    deadline = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"dash": "dash", "width": 1}}
    layout = {
        "height": 420,
        "xaxis": {"automargin": True},
        "yaxis": {"type": "log", "title": {"text": "ms"}},
        "shapes": [deadline | dict.fromkeys(("y0", "y1"), 1e3 * EPOCH_S)],
    }
    return {"data": traces, "layout": layout}
