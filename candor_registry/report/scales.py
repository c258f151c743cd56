"""Map a score to a position and a shade, alike on the page and in the run's images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from candor_registry.gate.finding_rule import JudgedScore

CHANCE = 0.5
# The scale skips the mid tones, on which neither dark nor white text can be read.
_DARK_BELOW = 0.25
_WHITE, _LIGHT, _DARK, _DARKEST = (255, 255, 255), (96, 165, 226), (40, 116, 190), (14, 66, 128)


@dataclass(frozen=True)
class Axis:
    """A plot's range of scores, in tenths. It always shows chance, with room on either side."""

    first: int
    last: int

    @classmethod
    def over(cls, findings: Iterable[JudgedScore]) -> Self:
        values = [v for f in findings for v in (f.lower, f.upper, f.max_score) if math.isfinite(v)]
        return cls(math.floor(min([0.3, *values]) * 10), math.ceil(max([0.6, *values]) * 10))

    @property
    def ticks(self) -> list[float]:
        """The scores to mark. A long axis has every other one, chance among them."""
        tenths = range(self.first, self.last + 1)
        return [tenth / 10 for tenth in tenths if len(tenths) <= 6 or tenth % 2]

    def share(self, score: float) -> float:
        """Return how far along the axis a score lies, from 0 to 1."""
        return (score * 10 - self.first) / (self.last - self.first)


def shade(score: float) -> tuple[str, str]:
    """Return a background and a text colour: white at chance or worse, and darker the better.

    The scale is fixed, so that two reports can be compared, and it survives a grey print.
    """
    is_dark = score < _DARK_BELOW
    start, end, worst, best = (
        (_DARK, _DARKEST, _DARK_BELOW, 0) if is_dark else (_WHITE, _LIGHT, CHANCE, _DARK_BELOW)
    )
    depth = (worst - score) / (worst - best) if score < CHANCE else 0
    channels = (round(a + (b - a) * depth) for a, b in zip(start, end, strict=True))
    return f"#{bytes(channels).hex()}", "#ffffff" if is_dark else "#17202b"
