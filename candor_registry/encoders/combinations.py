"""Lay the settings flags over candidates, with a candidate for each combination."""

import logging
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from pydantic import ValidationError

from candor_registry.encoders.settings import Candidate, display_name
from candor_registry.encoders.vector_files import is_plain_folder
from candor_registry.errors import InputError

logger = logging.getLogger(__name__)

_FLAGS = ("pooling", "resize", "image_size", "precision", "aggregate", "mean", "std")
_LONGEST_NAME = 100


def _flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def flags_of(candidate: Candidate, choices: Mapping[str, Sequence[Any]]) -> list[str]:
    """Return the flags that give this candidate's settings, but for ``choices``."""
    given = {name: [value] for name, value in candidate.given().items() if value}
    words = []
    for name in _FLAGS:
        for value in choices.get(name) or given.get(name, ()):
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += [_flag(name), text]
    return words


def without_aggregate(candidates: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """Return the candidates for data with one image a case, where `aggregate` changes no vector.

    With it, the same encoder would become a second version, and use up a second try.
    """
    plain = tuple(
        each.model_copy(update={"aggregate": "mean"})
        if each.kind == "checkpoint" and each.aggregate != "mean"
        else each
        for each in candidates
    )
    if plain != tuple(candidates):
        logger.warning(
            "`aggregate` is left out, since each case is one image. To group images into cases, "
            "use --case or data.case."
        )
    return plain


def combinations(
    candidates: Sequence[Candidate], choices: Mapping[str, Sequence[Any]]
) -> tuple[Candidate, ...]:
    """Return each candidate once for every combination of the values that apply to it.

    ``choices`` holds the values to try, by setting. All else that an entry says is kept.
    """
    checked = {name: [_checked(name, each) for each in values] for name, values in choices.items()}
    for name in checked:
        if candidates and not any(_applies(name, each, checked) for each in candidates):
            needed = "a file of vectors" if name == "key" else "an encoder"
            raise InputError(f"{_flag(name)} is for {needed}, and no candidate is one. Remove it.")
    found: list[Candidate] = []
    for candidate in candidates:
        names = [name for name in checked if _applies(name, candidate, checked)]
        for values in product(*(checked[name] for name in names)):
            if (each := _with(candidate, dict(zip(names, values, strict=True)))) not in found:
                found.append(each)
    return tuple(found)


def _checked(name: str, value: Any) -> Any:
    try:
        return getattr(Candidate.model_validate({"encoder": "any", name: value}), name)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise InputError(f"{_flag(name)}: {problem}.") from None


def _applies(name: str, candidate: Candidate, choices: Mapping[str, Any]) -> bool:
    is_keyed_folder = "key" in choices and is_plain_folder(candidate.encoder)
    is_vectors = candidate.kind == "precomputed" or is_keyed_folder
    return name == "aggregate" or is_vectors == (name == "key")


def _with(candidate: Candidate, update: dict[str, Any]) -> Candidate:
    """Return the candidate with these settings, and with a name that tells it from the entry's."""
    changed = {k: v for k, v in update.items() if k != "key" and v != getattr(candidate, k)}
    if candidate.name and changed:
        name = display_name(candidate.name, changed)
        update = update | {"name": name if len(name) <= _LONGEST_NAME else None}
    return candidate.model_copy(update=update)
