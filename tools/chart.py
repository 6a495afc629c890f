#!/usr/bin/env python3
"""Draw docs/speed.svg from the first table of docs/performance.md, so that the figures stand in one place."""

import itertools
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
COLOURS = ("#1f6fb2", "#c9732b", "#7d8590")
PANEL_WIDTH, BASELINE, TALLEST, BAR = 400, 230, 160, 32

Speeds = dict[str, dict[str, list[float]]]  # by memory and runtime: prefill, then decode


def read_speeds() -> Speeds:
    lines = itertools.dropwhile(
        lambda line: not line.startswith("|"), (DOCS / "performance.md").read_text().split("\n")
    )
    speeds: Speeds = {}
    for row in list(itertools.takewhile(lambda line: line.startswith("|"), lines))[2:]:
        memory, runtime, prefill, _, decode, _ = (cell.strip() for cell in row.strip("|").split("|"))
        speeds.setdefault(memory, {})[runtime] = [float(cell.split()[0]) for cell in (prefill, decode)]
    return speeds


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def panel(speeds: Speeds, index: int, title: str) -> list[str]:
    left = index * PANEL_WIDTH + 25
    fastest = max(pair[index] for runtimes in speeds.values() for pair in runtimes.values())
    shapes = [text(left, 45, f"{title}, tokens a second", 'font-weight="bold"')]
    for group, (memory, runtimes) in enumerate(reversed(speeds.items())):
        start = left + group * (BAR * len(runtimes) + 28)
        shapes.append(text(start + BAR * len(runtimes) / 2, BASELINE + 18, f"{memory} left"))
        for place, pair in enumerate(runtimes.values()):
            x, height = start + place * BAR, TALLEST * pair[index] / fastest
            box = f'x="{x + 1}" y="{BASELINE - height:.1f}" width="{BAR - 2}" height="{height:.1f}"'
            shapes.append(f'<rect {box} fill="{COLOURS[place]}"/>')
            shapes.append(text(x + BAR / 2, BASELINE - height - 4, f"{pair[index]:.{0 if pair[index] >= 10 else 1}f}"))
    return shapes


def main() -> None:
    speeds = read_speeds()
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        *panel(speeds, 0, "Prefill"),
        *panel(speeds, 1, "Decode"),
    ]
    for place, runtime in enumerate(next(iter(speeds.values()))):
        shapes.append(text(25 + 110 * place, 18, f"■ {runtime}", f'fill="{COLOURS[place]}"'))
    size = f'width="{2 * PANEL_WIDTH}" height="{BASELINE + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    (DOCS / "speed.svg").write_text("\n".join([head, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
