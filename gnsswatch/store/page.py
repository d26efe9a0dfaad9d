"""The HTML page that every report uses: one file that needs no network. All text given is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, TypeAlias

import plotly.io
from plotly.offline import get_plotlyjs

from gnsswatch.store.files import write_whole

Figure: TypeAlias = dict[str, Any]
"""A Plotly figure: `data` and `layout`."""

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #f4f5f7; margin: 0 }
main { max-width: 1180px; margin: 0 auto; padding: 20px }
main { display: grid; gap: 16px; grid-template-columns: 1fr 1fr }
header, section { background: #fff; border-radius: 8px; padding: 14px 20px }
header, section { grid-column: 1 / -1; min-width: 0 }
section.half { grid-column: auto }
@media (max-width: 800px) { section.half { grid-column: 1 / -1 } }
header { color: #fff; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 30px }
h2 { margin: 0 0 2px; font-size: 17px }
p { margin: 2px 0 }
section p { color: #5a6472; font-size: 13px }
table { border-collapse: collapse; width: 100%; font-size: 14px }
th, td { text-align: left; vertical-align: top; padding: 5px 14px 5px 0; border-bottom: 1px solid #e4e7eb }
td:last-child { overflow-wrap: anywhere }
th { color: #5a6472; font-weight: 500; white-space: nowrap }
"""
# The buttons are listed, because Plotly's own set has one that uploads the figure.
PLOT_CONFIG = {
    "displaylogo": False,
    "responsive": True,
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetViews"]],
}
PLOT_LAYOUT = {
    "height": 300,
    "margin": {"l": 64, "r": 110, "t": 24, "b": 44},
    "font": {"family": "system-ui, sans-serif", "size": 12},
}


class Page:
    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[str] = []

    def banner(self, heading: str, lines: Iterable[str], colour: str) -> None:
        text = "".join(f"<p>{escape(line)}</p>" for line in lines)
        self._parts.append(
            f'<header style="background: {escape(colour)}"><h1>{escape(heading)}</h1>{text}</header>'
        )

    def note(self, heading: str, text: str) -> None:
        self._section(heading, text, "")

    def facts(self, heading: str, facts: Mapping[str, str], *, half: bool = False) -> None:
        rows = "".join(
            f"<tr><th>{escape(name)}</th><td>{escape(text)}</td></tr>" for name, text in facts.items()
        )
        self._section(heading, "", f"<table>{rows}</table>", half)

    def table(
        self, heading: str, caption: str, columns: Sequence[str], rows: Iterable[Sequence[str]]
    ) -> None:
        lines = ["".join(f"<th>{escape(name)}</th>" for name in columns)]
        lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
        self._section(
            heading, caption, "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
        )

    def figure(self, heading: str, caption: str, figure: Figure, *, half: bool = False) -> None:
        layout = PLOT_LAYOUT | figure["layout"]
        plot = plotly.io.to_html(
            figure | {"layout": layout},
            config=PLOT_CONFIG,
            include_plotlyjs=False,
            full_html=False,
            validate=False,
            div_id=f"plot-{len(self._parts)}",
        )
        self._section(heading, caption, plot, half)

    def write(self, path: Path) -> None:
        html = (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<link rel="icon" href="data:,">'
            f"<title>{escape(self._title)}</title><style>{STYLE}</style>"
            f"<script>{get_plotlyjs()}</script></head>"
            f"<body><main>{''.join(self._parts)}</main>"
            # Each plot was drawn before the grid around it was complete.
            '<script>dispatchEvent(new Event("resize"))</script></body></html>'
        )
        write_whole(path, html.encode(errors="replace"))

    def _section(self, heading: str, caption: str, html: str, half: bool = False) -> None:
        opening = '<section class="half">' if half else "<section>"
        self._parts.append(f"{opening}<h2>{escape(heading)}</h2><p>{escape(caption)}</p>{html}</section>")
