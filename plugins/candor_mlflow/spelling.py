"""Protect a model under every spelling that the database takes for a protected name.

MySQL compares names without case or accents, so `models:/prod-x` loads a model called `pród-x`.
Which characters are equal depends on its collation, so the database itself is asked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from candor_registry.gate.guard import ForbiddenWriteError
from candor_registry.gate.signing.trust import Trust

FirstEqual = Callable[[str, Sequence[str]], int | None]
"""Returns the index of the first spelling that the database takes to be the given name."""

# One character can equal none (a zero-width space) or up to three (the ligature of "ffi").
_PIECE_LENGTHS = range(4)


@dataclass(frozen=True)
class DatabaseTrust(Trust):
    """A `Trust` that also protects the look-alikes of a protected name."""

    respell: Callable[[str], str] = field(default=str, compare=False)

    @classmethod
    def of(cls, trust: Trust, first_equal: FirstEqual) -> Self:
        @lru_cache(maxsize=1024)
        def respell(name: str) -> str:
            return _spelt_like(trust.protected, name, first_equal)

        return cls(trust.keys, trust.protected, respell)

    def protects(self, model: str) -> bool:
        return super().protects(model) or super().protects(self.respell(model))

    def check_not_look_alike(self, name: str) -> None:
        """Refuse a new model that would take a protected name, though no client could tell."""
        if self.protects(name) and not super().protects(name):
            raise ForbiddenWriteError(
                f"The database takes {name!r} for the protected name {self.respell(name)!r}. "
                "Write it that way, or choose another name."
            )


def _spelt_like(patterns: Sequence[str], name: str, first_equal: FirstEqual) -> str:
    """Return the same name to the database, in the patterns' own characters where it can be."""
    written = "".join(patterns)
    if not written or ((written + name).isascii() and name.isprintable()):
        return name  # such names differ only in case and trailing spaces, which `Trust` ignores
    starts = range(len(written))
    pieces = sorted({written[at : at + length] for at in starts for length in _PIECE_LENGTHS})
    pieces.sort(key=len)
    for character in set(name) - set(written):
        spellings = [name.replace(character, piece) for piece in pieces]
        if (index := first_equal(name, spellings)) is not None:
            name = spellings[index]
    return name
