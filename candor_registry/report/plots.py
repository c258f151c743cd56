"""Draw the report's plots as pictures, for a run's images.

A logged picture cannot be updated, so each one says that its verdict may not be today's.
"""

import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from PIL import Image

from candor_registry.errors import printable
from candor_registry.gate.finding_rule import FindingResult, JudgedScore
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.subgroup_tables import SubgroupTable, blocks_in
from candor_registry.report.evidence import Evidence
from candor_registry.report.scales import CHANCE, Axis, shade
from candor_registry.report.wording import number, shown_verdict
from candor_registry.results import CandidateResult

_INK, _MUTED, _LINE, _GOOD, _BAD = "#17202b", "#586473", "#dce1e7", "#14589f", "#a84300"
# In pixels. The layout is fixed, since fitting it to the text would cost a second drawing.
_WIDTH, _MARGIN, _ROW, _TOP, _LEFT, _FOREST_WIDTH, _MIN_CELL = 1100, 24, 40, 130, 320, 420, 130
_LETTERS_A_LINE = 95
_NOT_UPDATED = "Judged then, not now. For today's verdict, run candor-registry gate."
_INDENT = "\t"  # in front of a row's name, sets it in


def dated_title(result: CandidateResult, stored: Policy | None) -> str:
    """Return a plot's title: the verdict, today's date, the model's policy and the encoder."""
    verdict = shown_verdict(result).replace("waived", "pass by waiver").capitalize()
    policy = f"policy {stored.serial}" if stored else "the run's config"
    # The encoder comes last, as a long title loses its end.
    return f"{verdict} on {datetime.now(UTC):%Y-%m-%d} under {policy}: {result.label}"


@contextmanager
def _without_glyph_warnings() -> Iterator[None]:
    """Draw a letter that the font lacks as a box, without a warning on stderr."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class _Chart:
    """A titled figure whose axes are ``span`` pixels wide, with row ``i`` at ``y = i``."""

    def __init__(self, title: str, subtitle: str, rows: Sequence[str], span: int) -> None:
        # Imported here, so that only a run that logs plots pays for it.
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        width, depth = max(_LEFT + span + _MARGIN, _WIDTH), max(len(rows), 1) * _ROW
        # MLflow centres an image in a square and shows the top, which would miss a flat one.
        height = max(_TOP + depth + _MARGIN, _WIDTH)
        figure = Figure((width / 72, height / 72), dpi=72, facecolor="white")
        figure.set_layout_engine("none")  # whatever the user's matplotlibrc says
        self._canvas = FigureCanvasAgg(figure)
        box = _LEFT / width, 1 - (_TOP + depth) / height, span / width, depth / height
        self.axes = figure.add_axes(box, xlim=(0, span), ylim=(depth / _ROW - 0.5, -0.5))
        self.axes.set_axis_off()
        room = width - 2 * _MARGIN
        self.text(_MARGIN - _LEFT, -3.15, title, room=room, size=26)
        self.text(_MARGIN - _LEFT, -2.4, _NOT_UPDATED, size=18, weight="bold")
        self.text(_MARGIN - _LEFT, -1.7, subtitle, room=room, color=_MUTED, size=18)
        for row, name in enumerate(rows):
            indent = _MARGIN * name.startswith(_INDENT)
            self.text(_MARGIN + indent - _LEFT, row, name, room=_LEFT - 2 * _MARGIN - indent)

    def text(self, x: float, y: float, text: str, room: int | None = None, **style: Any) -> None:
        """Write one line, cut to ``room`` pixels. It is never read as mathtext or TeX."""
        text = printable(" ".join(text.split()))
        style = {"color": _INK, "size": 20, "family": "DejaVu Sans", "va": "center", **style}
        label = self.axes.text(x, y, text, parse_math=False, usetex=False, **style)
        if room and (length := label.get_window_extent().width) > room:
            label.set_text(text[: int(len(text) * room / length) - 2] + "...")

    def image(self) -> Image.Image:
        pixels, size = self._canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        return Image.frombytes("RGBA", size, pixels).convert("RGB")


class _Row(NamedTuple):
    """A line of a forest plot. Without a ``result``, its ``text`` runs across the plot."""

    name: str
    result: JudgedScore | None
    text: str
    blocks: bool = False


def _finding_row(name: str, finding: FindingResult) -> _Row:
    if blocks_in(finding):
        return _Row(name, finding, "BLOCKS in a subgroup", blocks=True)
    role = "BLOCKS" if finding.blocks else "waived" if finding.waived else "gated"
    status = f"{finding.status.replace('_', ' ')}, {role if finding.gated else 'not gated'}"
    return _Row(name, finding, status, finding.blocks)


def forest(title: str, findings: Mapping[str, FindingResult]) -> Image.Image:
    """Draw each finding's score and bounds against chance, with its status beside it."""
    subtitle = "CANDOR score with its bounds. Left is better; a gated bar must clear its limit."
    return _forest(title, subtitle, [_finding_row(*item) for item in findings.items()])


def subgroup_forest(title: str, table: SubgroupTable) -> Image.Image:
    """Draw one attribute's forest plot: each finding on all cases, and under it its subgroups."""
    rows = []
    for each in table.findings:
        rows.append(_finding_row(each.name, each.finding))
        for value, result in each.shown.items():
            role = ", BLOCKS" if result.blocks else ", waived" if result.waived else ""
            status = result.status.replace("_", " ") + role
            rows.append(_Row(_INDENT + value, result, status, result.blocks))
        rows += [_Row("", None, line) for line in textwrap.wrap(each.rest, _LETTERS_A_LINE)]
    return _forest(title, f"{table.heading}. {table.rule_text.replace('`', '')}", rows)


@_without_glyph_warnings()
def _forest(title: str, subtitle: str, rows: Sequence[_Row]) -> Image.Image:
    chart = _Chart(title, subtitle, [row.name for row in rows], _FOREST_WIDTH)
    axis = Axis.over(row.result for row in rows if row.result)
    plot = partial(chart.axes.plot, clip_on=False)

    def x(score: float) -> float:
        return axis.share(score) * _FOREST_WIDTH

    for tick in axis.ticks:
        label, colour = ("chance", _INK) if tick == CHANCE else (f"{tick:g}", _LINE)
        chart.axes.axvline(x(tick), color=colour, linewidth=2, clip_on=False)
        chart.text(x(tick), -0.85, label, color=_MUTED, size=16, ha="center")
    for row, (_, each, text, blocks) in enumerate(rows):
        if each is None:
            chart.text(2 * _MARGIN - _LEFT, row, text, color=_MUTED, size=17, backgroundcolor="w")
            continue
        colour = _BAD if each.blocks else _GOOD if each.status == "supported" else _MUTED
        chart.text(_FOREST_WIDTH + 104, row, text, color=_BAD if blocks else colour)
        if not math.isfinite(each.score + each.lower + each.upper):
            continue
        chart.text(_FOREST_WIDTH + 24, row, number(each.score))
        if each.max_score != CHANCE:
            plot(x(each.max_score), row, "|", color=_INK, markersize=28, mew=2)
        plot([x(each.lower), x(each.upper)], [row, row], color=colour, lw=4, solid_capstyle="butt")
        shape, fill = "D" if each.blocks else "o", "white" if colour == _MUTED else colour
        plot(x(each.score), row, shape, color=colour, markersize=13, mfc=fill, mew=3)
    return chart.image()


@_without_glyph_warnings()
def site_map(title: str, evidence: Evidence) -> Image.Image:
    """Draw a heat map of the scores, with a row per finding and a column per site."""
    subtitle = "CANDOR score per site. Darker is better; white is chance or worse."
    cell = max(_MIN_CELL, (_WIDTH - _LEFT - _MARGIN) // len(evidence.sites))
    chart = _Chart(title, subtitle, evidence.findings, cell * len(evidence.sites))
    for column, (site, scores) in enumerate(evidence.sites):
        centre = (column + 0.5) * cell
        chart.text(centre, -0.85, site, room=cell - 8, size=16, ha="center")
        values = [scores[name].score if name in scores else math.nan for name in evidence.findings]
        fills, inks = zip(*map(shade, values), strict=True)
        chart.axes.barh(range(len(values)), cell, 1, column * cell, color=fills, edgecolor=_LINE)
        for row, (value, ink) in enumerate(zip(values, inks, strict=True)):
            chart.text(centre, row, number(value), color=ink, ha="center")
    return chart.image()
