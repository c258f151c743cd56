"""An evaluation, in order: config, data, embedding, metric, gate, registry."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.config import Config, Device
from candor_registry.data.dataset import Dataset, load_dataset
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.executors.engines import Engine, check_ray, open_cluster
from candor_registry.errors import BlockedError, InputError
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.names import check_alias, model_named_in
from candor_registry.results import Outcome, Result
from candor_registry.workflows.assessment import CandidateEvaluator, OnScored
from candor_registry.workflows.policy_draft import complete_config, draft_policy
from candor_registry.workflows.reporting import Reporter, ReportRequest
from candor_registry.workflows.resolve import failure_of, find_all

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession

Require = Literal["all", "any"]


@dataclass(frozen=True)
class Options:
    device: Device = "auto"
    require: Require | None = None
    promote: str | None = None
    dry_run: bool = False
    require_policy: bool = False
    track: ProgressTracker = no_progress
    store_weights: bool = False
    engine: Engine = "local"
    report: ReportRequest | None = None
    on_data: Callable[[Dataset], None] = lambda dataset: None
    on_scored: OnScored = lambda entry, scored, embedder: None


def evaluate(
    config: str | os.PathLike[str] | Mapping[str, Any] | Config,
    *,
    device: Device = "auto",
    require: Require | None = None,
    promote: str | None = None,
    dry_run: bool = False,
    require_policy: bool = False,
    store_weights: bool = False,
    engine: Engine = "local",
) -> Result:
    """Do what ``candor-registry evaluate`` does. The keywords are its flags.

    Args:
        config: The path of a ``candor.yaml``, a mapping of the same shape, or a `Config`.

    Returns:
        The result. A blocked candidate, or one that fails to load, is part of it.

    Raises:
        InputError: The config or the data is wrong.
        CandorError: MLflow cannot be used.
    """
    if isinstance(config, Mapping):
        config = Config.parse(config)
    elif not isinstance(config, Config):
        config = Config.load(Path(config))
    options = Options(
        device, require, promote, dry_run, require_policy, no_progress, store_weights, engine
    )
    return run(config, options)


def run(config: Config, options: Options) -> Result:
    switch_off_telemetry()
    config = _with_model_of_versions(config)
    _check_request(config, options)
    if config.model is None:
        return _run(config, options, None)
    from candor_registry.registry.session import open_session

    with open_session(config.model, dry_run=options.dry_run) as session:
        session.check_ready(
            require_policy=options.require_policy, makes_versions=_makes_versions(config)
        )
        return _run(config, options, session)


def _run(config: Config, options: Options, session: "RegistrySession | None") -> Result:
    previous = session.policy if session else None
    config = complete_config(config, previous)
    dataset = load_dataset(
        config.data, config.findings, needs_images=_embeds(config), track=options.track
    )
    policy = draft_policy(config, dataset, previous)
    if session:
        session.check_matches(policy)
    options.on_data(dataset)
    # Every candidate is found before the first long embedding starts.
    entries = find_all(config.candidates, dataset, session, options.store_weights)
    reporter = Reporter(options.report, config, dataset, policy, session)
    with open_cluster(options.engine, options.device) as cluster:
        sources = [entry.source for entry in entries if entry.source]
        embedder = Embedder(dataset.images or (), options.device, options.track, sources, cluster)
        assessor = CandidateEvaluator(
            dataset, embedder, policy, session, reporter, options.on_scored, options.store_weights
        )
        outcomes = assessor.assess_all(entries)
    notes = session.notes() if session else ["No model is named, so this run logged nothing."]
    if previous and dataset.fingerprint is None:
        notes.append("No image was read, so only the data's counts were compared with the policy.")
    notes = [*dataset.notes, *notes]
    result = Result("error", [o.result for o in outcomes], notes=[*policy_notices(policy), *notes])
    result = _conclude(result, config, outcomes, session, options)
    if result.promotion and result.promotion.outcome == "promoted":
        assessor.review_alarms(entries, outcomes)
    return reporter.finish(result)


def _conclude(
    result: Result,
    config: Config,
    outcomes: list[Outcome],
    session: "RegistrySession | None",
    options: Options,
) -> Result:
    if any(outcome.result.error for outcome in outcomes):
        return result
    passing = [outcome for outcome in outcomes if outcome.decision.passed]
    require = options.require or ("any" if options.promote else "all")
    if len(passing) < (len(outcomes) if require == "all" else 1):
        return replace(result, verdict="blocked")
    if not (options.promote and session):
        return replace(result, verdict="pass")
    promotable = [
        outcome
        for candidate, outcome in zip(config.candidates, outcomes, strict=True)
        if outcome.decision.passed and candidate.can_be_version
    ]
    if not promotable:
        note = "Only embeddings or modules in memory pass, and those cannot be promoted."
        return replace(result, verdict="blocked", notes=[*result.notes, note])
    try:
        promotion = session.promote(options.promote, promotable)
    except BlockedError as error:
        return replace(result, verdict="blocked", notes=[*result.notes, str(error)])
    except Exception as error:
        return replace(result, error=failure_of(error))
    return replace(result, verdict="pass", promotion=promotion)


def _embeds(config: Config) -> bool:
    return not all(candidate.is_embeddings for candidate in config.candidates)


def _makes_versions(config: Config) -> bool:
    return any(candidate.can_be_version for candidate in config.candidates)


def _with_model_of_versions(config: Config) -> Config:
    """A version is scored in place, so it names the model."""
    model = config.model
    for candidate in config.candidates:
        if candidate.is_version:
            owner = model_named_in(candidate.encoder)
            if model not in (None, owner):
                raise InputError(
                    f"{candidate.encoder} is scored in place, but this run is for {model!r}. "
                    f"Evaluate it on its own, with --model {owner}."
                )
            model = owner
    return config.model_copy(update={"model": model})


def _check_request(config: Config, options: Options) -> None:
    if not config.candidates:
        raise InputError(
            "No candidate is named. Add one, such as facebook/dinov2-small, to the command "
            "or to `candidates` in candor.yaml."
        )
    for candidate in config.candidates:
        if candidate.changed() and candidate.is_embeddings:
            raise InputError(f"{candidate.label}: its vectors are fixed, so remove the settings.")
    for name, choices in (
        ("device", get_args(Device)),
        ("engine", get_args(Engine)),
        ("require", (None, *get_args(Require))),
    ):
        if getattr(options, name) not in choices:
            raise InputError(f"{name} must be one of {', '.join(filter(None, choices))}.")
    for flag, given in (
        ("--require-policy", options.require_policy),
        ("--promote", options.promote is not None),
        ("--store-weights", options.store_weights),
        ("--log-pictures", options.report and options.report.log_pictures),
    ):
        if given and config.model is None:
            raise InputError(f"{flag} needs a model. Add --model NAME, or `model` in candor.yaml.")
    if options.promote is not None:
        check_alias(options.promote)
        if not _makes_versions(config):
            raise InputError(
                "Embeddings and modules in memory cannot be promoted. Give the encoder as a "
                "folder, a Hub repository or a registered version."
            )
    if options.engine == "ray":
        check_ray(options.device)
    elif options.device in ("cuda", "mps"):
        from candor_registry._utils.devices import choose_device

        choose_device(options.device)
