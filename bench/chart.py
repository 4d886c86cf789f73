"""The results as an SVG chart: for each scenario, Triwire's CPU per message beside its rival's."""

from collections.abc import Sequence
from html import escape

from bench.report import Row
from bench.tables import figure

WIDTH, LABELS, BARS = 860, 290, 340
TOP, ROW, BAR = 64, 40, 14
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #fff } .ours { fill: #0969da } .rival { fill: #afb8c1 }
.title { font-size: 16px; font-weight: 600 } .note { font-size: 12px; fill: #59636e }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .page { fill: #0d1117 } .ours { fill: #4493f8 } .rival { fill: #59636e }
}
"""


def chart(rows: Sequence[Row]) -> str:
    height = TOP + ROW * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<style>{STYLE}</style>",
        f'<rect class="page" width="{WIDTH}" height="{height}"/>',
        _text(16, 26, "Broker CPU per message", "title"),
        _text(16, 45, "Shorter is better. Each scenario has a scale of its own.", "note"),
    ]
    for index, row in enumerate(rows):
        y = TOP + ROW * index
        parts.append(_text(16, y + BAR + 5, row.scenario.title, "label"))
        longest = max(row.theirs.cost, row.ours.cost)
        for kind, name, cost, top in (
            ("rival", row.rival, row.theirs.cost, y),
            ("ours", "Triwire", row.ours.cost, y + BAR + 1),
        ):
            width = round(BARS * cost / longest)
            parts += [
                f'<rect class="{kind}" x="{LABELS}" y="{top}" width="{width}" height="{BAR}"/>',
                _text(LABELS + width + 6, top + BAR - 3, f"{figure(cost)} µs, {name}", "note"),
            ]
    return "\n".join([*parts, "</svg>\n"])


def _text(x: int, y: int, words: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(words)}</text>'
