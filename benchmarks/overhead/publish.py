"""Rewrites the figures and the chart of docs/performance.md, and the README's headline."""

import re
from html import escape

from overhead import report
from overhead.environments import ROOT
from overhead.rows import RACES

PAGE = ROOT / "docs" / "performance.md"
README = ROOT / "README.md"
CHART = ROOT / "docs" / "images" / "performance.svg"

WIDTH, TOP, ROW_HEIGHT, BARS_LEFT, BARS_WIDTH = 860, 78, 42, 310, 300
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --peer: #b6bfc9 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9ba4ae; --ours: #4493f8; --peer: #4a535e }
}
text { font: 14px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) } .ours { fill: var(--ours) } .peer { fill: var(--peer) }
.heading { font-size: 18px; font-weight: 600 } .note { font-size: 12px; fill: var(--faint) }
.ratio { font-size: 16px; font-weight: 600; text-anchor: end } .end { text-anchor: end }
"""


def text(x, y, content, style=""):
    return f'<text x="{x:.0f}" y="{y}" class="{style}">{escape(content)}</text>'


def bars(line, y):
    """A pair of bars on a scale of their own, since the rows have different units."""
    longest = max(line.figures["toolbind"], line.figures[line.peer])
    yield text(20, y + 18, line.label)
    for name, style, top in ("toolbind", "ours", y), (line.peer, "peer", y + 15):
        width = BARS_WIDTH * line.figures[name] / longest
        yield f'<rect x="{BARS_LEFT}" y="{top}" width="{width:.1f}" height="12" rx="2" class="{style}"/>'
        yield text(BARS_LEFT + width + 6, top + 10, f"{report.title(name)} {line.figure(name)}", "note")
    yield text(WIDTH - 20, y + 19, report.times(line.ratio()), "ratio")


def chart(lines):
    height = TOP + ROW_HEIGHT * len(lines) + 6
    heading = "toolbind against the best peer in each row"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{heading}</title>",
        f"<style>{STYLE}</style>",
        f'<rect width="{WIDTH}" height="{height}" rx="8" class="paper"/>',
        text(20, 34, heading, "heading"),
        text(20, 55, "Client CPU time, or memory where stated. Shorter is better. Each row has its own scale.", "note"),
        text(WIDTH - 20, 55, "peer ÷ toolbind", "note end"),
        *(part for index, line in enumerate(lines) for part in bars(line, TOP + ROW_HEIGHT * index)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def headline(results):
    ratios = {line.label: line.ratio() for line in report.lines(results)}
    start, turn, *steps = (ratios[RACES[row].label] for row in ("cold", "turn10", "step", "step_memory", "step_sqlite"))
    return (
        f"it needs {report.times(start)} less CPU to start, {report.times(turn)} less for a model turn and\n"
        f"  {report.times(min(steps))[:-1]} to {report.times(max(steps))} less for a graph step"
    )


def write_docs(results):
    page = PAGE.read_text()
    for name, section in report.sections(results).items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        if not (old := re.search(f"{start}.*?{end}", page, re.DOTALL)):
            raise SystemExit(f"{PAGE} lacks the markers {start} and {end}.")
        page = page.replace(old[0], f"{start}\n\n{section}\n\n{end}")
    PAGE.write_text(page)
    README.write_text(re.sub(r"it needs .*?for a graph step", headline(results), README.read_text(), flags=re.DOTALL))
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(chart(list(report.lines(results))))
