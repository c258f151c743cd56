"""The report's plots as pictures, for a run's images. Pillow draws them in a few milliseconds."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from candor_registry.gate.decision import FindingResult
from candor_registry.report.evidence import Evidence
from candor_registry.report.scales import CHANCE, Axis, shade

_INK, _MUTED, _LINE, _GOOD, _BAD = "#17202b", "#586473", "#dce1e7", "#14589f", "#a84300"
_WIDTH, _MARGIN, _ROW, _TOP = 1100, 24, 40, 130
_PLOT_LEFT, _PLOT_RIGHT = 320, 740
_MIN_CELL = 130


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has no accents. MLflow installs matplotlib, which carries one that has."""
    spec = find_spec("matplotlib")
    if spec and spec.origin:
        with suppress(OSError):
            file = Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
            return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)
    return ImageFont.load_default(size)


class _Canvas:
    def __init__(self, width: int, rows: int, title: str, subtitle: str) -> None:
        # MLflow centres an image in a square and shows the top, which would miss a flat one.
        height = max(_TOP + rows * _ROW + _MARGIN, _WIDTH)
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)
        self.text(_MARGIN, 36, title, width - 2 * _MARGIN, size=28)
        self.text(_MARGIN, 72, subtitle, colour=_MUTED, size=18)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        room: int = _WIDTH,
        *,
        colour: str = _INK,
        size: int = 20,
        anchor: str = "lm",
    ) -> None:
        text, font = " ".join(text.split()), _font(size)
        if (length := font.getlength(text)) > room:
            text = text[: int(len(text) * room / length) - 2] + "..."
        self.draw.text((x, y), text, colour, font, anchor)


def forest(title: str, findings: Mapping[str, FindingResult]) -> Image.Image:
    subtitle = "CANDOR score with its bounds. Left is better; a gated bar must clear its limit."
    canvas, axis = _Canvas(_WIDTH, len(findings), title, subtitle), Axis.over(findings.values())
    draw, bottom = canvas.draw, _TOP + len(findings) * _ROW

    def x(score: float) -> int:
        return round(_PLOT_LEFT + axis.share(score) * (_PLOT_RIGHT - _PLOT_LEFT))

    for tick in axis.ticks:
        label, colour = ("chance", _INK) if tick == CHANCE else (f"{tick:g}", _LINE)
        draw.line((x(tick), _TOP, x(tick), bottom), colour, 2)
        canvas.text(x(tick), _TOP - 14, label, colour=_MUTED, size=16, anchor="mm")
    for row, (name, each) in enumerate(findings.items()):
        y = _TOP + row * _ROW + _ROW // 2
        colour = _BAD if each.blocks else _GOOD if each.status == "supported" else _MUTED
        role = "BLOCKS" if each.blocks else "waived" if each.waived else "gated"
        canvas.text(_MARGIN, y, name, _PLOT_LEFT - 2 * _MARGIN)
        status = f"{each.status.replace('_', ' ')}, {role if each.gated else 'not gated'}"
        canvas.text(_PLOT_RIGHT + 104, y, status, _WIDTH - _PLOT_RIGHT - 110, colour=colour)
        if not math.isfinite(each.score + each.lower + each.upper):
            continue
        canvas.text(_PLOT_RIGHT + 24, y, f"{each.score:.3f}")
        if each.max_score != CHANCE:
            draw.line((x(each.max_score), y - 14, x(each.max_score), y + 14), _INK, 2)
        draw.line((x(each.lower), y, x(each.upper), y), colour, 4)
        if each.blocks:
            draw.regular_polygon((x(each.score), y, 11), 4, 45, colour)
        else:
            fill = colour if each.status == "supported" else "white"
            draw.circle((x(each.score), y), 8, fill, colour, 3)
    return canvas.image


def site_map(title: str, evidence: Evidence) -> Image.Image:
    cell = max(_MIN_CELL, (_WIDTH - _PLOT_LEFT - _MARGIN) // len(evidence.sites))
    width = _PLOT_LEFT + len(evidence.sites) * cell + _MARGIN
    subtitle = "CANDOR score per site. Darker is better; white is chance or worse."
    canvas = _Canvas(width, len(evidence.findings), title, subtitle)
    for row, name in enumerate(evidence.findings):
        canvas.text(_MARGIN, _TOP + (row + 0.5) * _ROW, name, _PLOT_LEFT - 2 * _MARGIN)
    for column, (site, scores) in enumerate(evidence.sites):
        left = _PLOT_LEFT + column * cell
        canvas.text(left + cell / 2, _TOP - 14, site, cell - 8, size=16, anchor="mm")
        for row, name in enumerate(evidence.findings):
            top, score = _TOP + row * _ROW, scores[name].score if name in scores else math.nan
            fill, colour = shade(score)
            canvas.draw.rectangle((left, top, left + cell, top + _ROW), fill, _LINE)
            label = f"{score:.3f}" if name in scores else "-"
            canvas.text(left + cell / 2, top + _ROW / 2, label, colour=colour, anchor="mm")
    return canvas.image
