"""Lays figures out in Markdown, and marks those that miss their target."""

from collections.abc import Iterable, Sequence

MB = 1024 * 1024


def figure(number: float | None) -> str:
    """Three significant digits, which is already more than two runs agree on."""
    if number is None:
        return ""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def judged(number: float | None, met: bool) -> str:
    return figure(number) if met else f"{figure(number)}, **missed**"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
