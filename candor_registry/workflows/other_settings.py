"""After a block, give the command that tries an encoder with other settings.

The command holds local paths, so it is added only once everything has been logged.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from candor_registry._utils.best_effort import best_effort
from candor_registry.encoders.checkpoint import read_config
from candor_registry.encoders.combinations import flags_of
from candor_registry.encoders.settings import Pooling
from candor_registry.encoders.source import EncoderSource
from candor_registry.gate.messages import TRY_ANOTHER
from candor_registry.gate.schema import facts
from candor_registry.results import CandidateResult
from candor_registry.workflows.resolve import ResolvedCandidate

if TYPE_CHECKING:
    from candor_registry.workflows.evaluate import Evaluation

_Choices = tuple[str, Sequence[Any]]
"""A setting, and the values to try for it."""


def with_other_settings(
    evaluation: "Evaluation", entry: ResolvedCandidate, result: CandidateResult
) -> CandidateResult:
    """Return the result with that command as its last step, if other vectors could help."""
    can_vary = entry.candidate.kind == "checkpoint" and evaluation.options.flags is not None
    if can_vary and entry.encoder and TRY_ANOTHER in result.next_steps:
        with best_effort("suggest other settings"):
            if choices := _untried(evaluation, entry.encoder):
                step = f"Or try other settings:\n    {_command(evaluation, entry, choices)}"
                return replace(result, next_steps=[*result.next_steps, step])
    return result


def _ladder(source: EncoderSource, has_bags: bool) -> Iterator[_Choices]:
    """Yield what to try next, cheapest first. It never leads back, as a run may not be stored."""
    settings, order = source.settings, get_args(Pooling)
    if has_bags and settings.aggregate == "mean":
        yield "aggregate", ["max"]
    later = order[order.index(settings.pooling) + 1 :]
    yield "pooling", [each for each in other_poolings(source) if each in later]
    if settings.resize == "native":
        yield "resize", ["pad"]


def _untried(evaluation: "Evaluation", source: EncoderSource) -> _Choices | None:
    """Return the first values that are not tried yet, as many as `max_tries` has room for."""
    tries, dataset, budget = evaluation.tries, evaluation.dataset, evaluation.policy.rule.max_tries
    room = None if budget is None else max(0, budget - len(tries.numbers))

    def is_new(name: str, value: Any) -> bool:
        other = replace(source, settings=source.settings.model_copy(update={name: value}))
        return facts.try_tag(other.identity, tries.data) not in tries.numbers

    for name, values in _ladder(source, has_bags=len(dataset.all_images) > len(dataset)):
        if new := [value for value in values if is_new(name, value)][:room]:
            return name, new
    return None


def _command(evaluation: "Evaluation", entry: ResolvedCandidate, choices: _Choices) -> str:
    """Return this run's command for one candidate, with these values and without --promote."""
    options, encoder = evaluation.options, entry.candidate.encoder
    words = ["candor-registry", "evaluate", f"./{encoder}" if encoder[0] == "-" else encoder]
    words += flags_of(entry.candidate, dict([choices]))
    for flag, value in (
        ("--require", "any" if len(choices[1]) > 1 else None),
        ("--model", evaluation.config.model),
        *(options.flags or ()),
        ("--device", None if options.device == "auto" else options.device),
        ("--engine", None if options.engine == "local" else options.engine),
    ):
        words += [] if value is None else [flag, value]
    switches = {
        "--dry-run": options.dry_run,
        "--require-policy": options.require_policy,
        "--store-weights": options.store_weights,
    }
    return shlex.join([*words, *filter(switches.get, switches)])


def other_poolings(source: EncoderSource) -> tuple[Pooling, ...]:
    """Return the poolings that give other vectors than `default`. A convolutional net has none."""
    backend = source.backend
    if not (backend.other_poolings and backend.config) or source.settings.trust_remote_code:
        return ()
    return backend.other_poolings(read_config(source.name, source.folder, backend.config))
