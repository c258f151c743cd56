"""Which findings are gated."""

import math
from collections.abc import Collection, Mapping

from candor_registry.errors import InputError
from candor_registry.gate.schema.policy import GatedBecause


def choose_gated(
    choices: Mapping[str, bool | None],
    prevalences: Mapping[str, float],
    rare_below: float,
    gated_before: Collection[str] = (),
) -> dict[str, GatedBecause]:
    """The gated findings, each with its reason. ``choices`` holds each finding's own `gate`."""
    undecided = [name for name, choice in choices.items() if choice is None]
    gated: dict[str, GatedBecause] = {name: "set" for name, choice in choices.items() if choice}
    for name in undecided:
        if math.isnan(prevalences[name]) or prevalences[name] < rare_below:
            gated[name] = "rare"
    if not gated and not undecided:
        raise InputError(
            "Every finding has `gate: false`, so the gate has nothing to check. Gate at least one."
        )
    if not gated:
        return dict.fromkeys(undecided, "none_rare")
    # Growing data never ungates a finding.
    for name in undecided:
        if name in gated_before:
            gated.setdefault(name, "kept")
    return gated
