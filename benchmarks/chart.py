"""python -m benchmarks.chart RESULTS > docs/performance.svg: draws the comparisons that --save wrote."""

import json
import sys
from html import escape
from pathlib import Path

_BAR_LEFT, _BAR_WIDTH, _LINE = 200, 440, 24


def draw(rows):
    groups = {}
    for row in rows:
        if row["benchmark"] in ("bridge", "writer", "end_to_end") and "rate" in row:
            work, _, name = row["work"].rpartition(": ")
            groups.setdefault(work, {})[name] = row["rate"]
    parts, top = [], 0
    for work, rates in groups.items():
        top += _LINE + 8
        parts.append(f'<text x="12" y="{top}" font-weight="bold">{escape(work)}</text>')
        for name, rate in rates.items():
            top += _LINE
            width = _BAR_WIDTH * rate / max(rates.values())
            colour = "#0f766e" if name == "dropless" else "#a8b0b9"
            parts.append(
                f'<text x="{_BAR_LEFT - 8}" y="{top}" text-anchor="end">{escape(name)}</text>'
                f'<rect x="{_BAR_LEFT}" y="{top - 14}" width="{width:.0f}" height="18" fill="{colour}"/>'
                f'<text x="{_BAR_LEFT + width + 6:.0f}" y="{top}">{rate:,.0f}/s</text>'
            )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{top + 20}"',
            'font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(draw(map(json.loads, Path(sys.argv[1]).read_text().splitlines())))
