"""`evaluate`, from top to bottom: prepare, score each candidate, publish it, then promote."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.comparison.residual_sketch import pairing_of
from candor_registry.config import Config, Device
from candor_registry.data.dataset import Dataset
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.executors.engines import Engine, open_cluster
from candor_registry.embedding.source import EmbeddingSource, source_type
from candor_registry.encoders.combinations import without_aggregate
from candor_registry.encoders.settings import Candidate
from candor_registry.errors import BlockedError, DataError
from candor_registry.gate.decision import Decision, decide
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.tries import TRIES_NOT_STORED, TryCounter
from candor_registry.notices import Notice
from candor_registry.report.artifacts import ReportBuilder
from candor_registry.results import CandidateResult, Failure, Result
from candor_registry.scoring import Scored, score_source
from candor_registry.workflows.feature_data import load_for_scoring
from candor_registry.workflows.image_changes import check_no_image_is_damaged
from candor_registry.workflows.other_settings import with_other_settings
from candor_registry.workflows.policy_draft import (
    check_matches,
    check_record_fits,
    complete_config,
    draft_policy,
)
from candor_registry.workflows.request import (
    Options,
    Require,
    check_request,
    makes_versions,
    why_unknown,
)
from candor_registry.workflows.resolve import ResolvedCandidate, resolve_candidates, unknown_result

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession

logger = logging.getLogger(__name__)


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
    """Score candidate encoders, judge them, and log them, as ``candor-registry evaluate`` does.

    Args:
        config: The path of a ``candor.yaml``, a mapping of the same shape, or a `Config`. If it
            names no ``model``, nothing is logged to MLflow.
        device: Where encoders run. "auto" takes CUDA, then MPS, then the CPU.
        require: Whether "all" candidates must pass, or "any" one. The default is "all", or "any"
            with ``promote``.
        promote: An alias to set on the passing candidate with the lowest mean score, unless the
            alias's holder passes too and is as good, or ``gate.max_regression`` forbids it.
        dry_run: Judge by the model's stored policy, but write nothing to MLflow.
        require_policy: Fail if the model has no policy, instead of setting one from the config.
        store_weights: Copy a Hub encoder's weights into its version, so that it loads offline.
        engine: "local" embeds in this process, and "ray" on the cluster at ``RAY_ADDRESS``.

    Returns:
        The verdict and each candidate's scores. A candidate that is blocked, or that fails to
        load, is part of the result and raises nothing.

    Raises:
        InputError: The config or the data is wrong.
        CandorError: MLflow cannot be used.
    """
    options = Options(device, require, promote, dry_run, require_policy, store_weights, engine)
    if isinstance(config, Mapping):
        config = Config.parse(config)
    elif not isinstance(config, Config):
        options = replace(options, flags=[("--config", os.fspath(config))])
        config = Config.load(Path(config))
    return run(config, options)


@dataclass(frozen=True)
class Evaluation:
    """What all candidates of a run share. ``session`` is None if the config names no model."""

    config: Config
    options: Options
    dataset: Dataset
    policy: Policy
    session: "RegistrySession | None"
    reports: ReportBuilder
    tries: TryCounter


def run(
    config: Config,
    options: Options,
    on_scored: Callable[[Candidate, Scored, Dataset], None] | None = None,
) -> Result:
    """Run the steps below in order. ``on_scored`` sees the arrays that no result holds."""
    if config.candidates and all(map(why_unknown, config.candidates)):
        check_request(config, options)
        return Result("error", list(map(unknown_result, config.candidates)))
    with prepare(config, options) as evaluation, _pages_refreshed(evaluation.session):
        published, notes = [], list[Notice]()
        for entry, scored in score_candidates(evaluation):
            published.append((entry, *publish(evaluation, entry, scored)))
            notes += scored.notes if scored else []
            if scored and on_scored:
                on_scored(entry.candidate, scored, evaluation.dataset)
            del scored  # frees its vectors before the next candidate's are made
        notes += logging_notices(evaluation.config.model, dry_run=options.dry_run)
        result = overall_result(evaluation, [each for _, each, _ in published], notes)
        if options.promote and result.verdict == "pass":
            result = promote_best(evaluation, result, options.promote)
        if result.promotion and result.promotion.outcome == "promoted":
            # The alias may have just left the blocked version that an alarm is about.
            candidates = [_with_alarms(evaluation, *each) for each in published]
            result = replace(result, candidates=candidates)
        pairs = zip(published, result.candidates, strict=True)
        advised = [with_other_settings(evaluation, entry, each) for (entry, *_), each in pairs]
        result = replace(result, candidates=advised)
        evaluation.reports.save(result)
        return result


@contextmanager
def _pages_refreshed(session: "RegistrySession | None") -> Iterator[None]:
    """Refresh MLflow's pages at the end, also if the run is cut off after it stored a block."""
    try:
        yield
    finally:
        if session:
            session.refresh_pages()


@contextmanager
def prepare(config: Config, options: Options) -> Iterator[Evaluation]:
    """Check the request, open the registry, load the data, and settle the policy to judge by."""
    switch_off_telemetry()
    config, session = check_request(config, options), None
    with ExitStack() as stack:
        if config.model:
            from candor_registry.registry.session import open_session

            session = stack.enter_context(open_session(config.model, dry_run=options.dry_run))
            session.check_ready(
                require_policy=options.require_policy,
                makes_versions=makes_versions(config),
                alias=options.promote,
            )
        stored = session.policy if session else None
        named, config = list(config.findings), complete_config(config, stored)
        dataset = load_for_scoring(config, stored, options.track)
        if len(dataset.all_images) == len(dataset):
            config = config.with_candidates(without_aggregate(config.candidates))
        policy = draft_policy(config, dataset, stored)
        if stored:
            check_no_image_is_damaged(stored, policy, dataset, options.track)
            check_matches(stored, policy, named, options.flags)
        if session and makes_versions(config):
            check_record_fits(policy, stored, dataset, session.tag_length)
        # Without its images, data has no fingerprint, and stands for the stored policy's.
        tries = TryCounter((stored or policy).data.fingerprint)
        if session:
            session.read_tries(tries)
        reports = ReportBuilder(options.report, config, dataset, policy)
        yield Evaluation(config, options, dataset, policy, session, reports, tries)


def score_candidates(evaluation: Evaluation) -> Iterator[tuple[ResolvedCandidate, Scored | None]]:
    """Yield each candidate with its scores, in the config's order.

    A candidate that fails comes with None and its ``failure``, and does not stop the others.
    """
    options, dataset = evaluation.options, evaluation.dataset
    # Every candidate is found before the first long embedding starts.
    entries = resolve_candidates(evaluation.config, dataset, evaluation.session, options)
    if evaluation.session and any(entry.source for entry in entries):
        evaluation.session.check_artifact_store()
    evaluation.tries.expect(e.identity for e in entries if e.identity and not e.failure)
    encoders = [entry.encoder for entry in entries if entry.encoder]
    any_scored, data_failure = False, None
    with open_cluster(options.engine, options.device) as cluster:
        embedder = Embedder(dataset.all_images, options.device, options.track, encoders, cluster)
        for entry in entries:
            scored, failure = None, entry.failure or data_failure
            try:
                if entry.source and not failure:
                    scored = _score(evaluation, entry, entry.source, embedder)
                    any_scored = True
            except DataError as error:
                if not any_scored:
                    raise
                # An image changed just now. The scores so far are of the data as it was read.
                failure = data_failure = Failure.of(error)
            except (Exception, SystemExit) as error:
                failure = Failure.of(error)
            yield replace(entry, failure=failure), scored


def _score(
    evaluation: Evaluation, entry: ResolvedCandidate, source: EmbeddingSource, embedder: Embedder
) -> Scored:
    """Score one candidate, and note its weights and its place among the tries in the record."""
    dataset = entry.cases or evaluation.dataset
    scored = entry.annotated(
        score_source(source, dataset, embedder, entry.candidate, entry.training)
    )
    return replace(scored, record=evaluation.tries.numbered(scored.record))


def publish(
    evaluation: Evaluation, entry: ResolvedCandidate, scored: Scored | None
) -> tuple[CandidateResult, Decision]:
    """Judge one candidate and log it. If logging fails, the result still holds the scores."""
    if scored is None:
        return entry.failed_result(), Decision(None)
    session, dataset, policy = evaluation.session, evaluation.dataset, evaluation.policy
    decision = decide(policy, scored.record)
    result = CandidateResult.of(decision)
    try:
        result = replace(result, pairing=pairing_of(scored, dataset, entry.cases).fields())
        if session:
            try:
                store_weights = evaluation.options.store_weights
                logged, decision = session.log(
                    policy,
                    dataset,
                    scored,
                    entry.encoder,
                    entry.existing,
                    store_weights,
                    evaluation.tries,
                    entry.logged,
                )
                result = replace(logged, pairing=result.pairing)
            finally:
                result = _with_alarms(evaluation, entry, result, decision, is_new=True)
        evaluation.reports.add(entry.index, scored, result, decision, session)
        if session:
            session.log_pairing(result, decision)
    except (Exception, SystemExit) as error:
        result = replace(result, verdict="error", error=Failure.of(error))
    return result, decision


def _with_alarms(
    evaluation: Evaluation,
    entry: ResolvedCandidate,
    result: CandidateResult,
    decision: Decision,
    *,
    is_new: bool = False,
) -> CandidateResult:
    """Return the result with an alarm for each promoted version that its scores block."""
    session, notes = evaluation.session, [note for note in result.notes if not note.is_alarm]
    if not (session and (entry.encoder or entry.existing) and (is_new or notes != result.notes)):
        return result
    alarms = session.alarms(evaluation.policy, decision, entry.existing)
    # Said at once too, since Ctrl-C or a kill may keep the result from being printed.
    for alarm in alarms if is_new else ():
        logger.warning("%s", alarm.message)
    return replace(result, notes=[*notes, *alarms])


def logging_notices(model: str | None, *, dry_run: bool) -> list[Notice]:
    """Return a notice if the run writes nothing to MLflow."""
    if model is None:
        return [Notice("no_model", "No model is named, so this run logged nothing.")]
    return [Notice("dry_run", "Dry run: nothing was written to MLflow.")] if dry_run else []


def overall_result(
    evaluation: Evaluation, candidates: list[CandidateResult], notes: Sequence[Notice]
) -> Result:
    """Combine the candidates' verdicts into the run's, and add what the run as a whole noticed."""
    options, session, dataset = evaluation.options, evaluation.session, evaluation.dataset
    notes = [*policy_notices(evaluation.policy), *dataset.notes, *notes]
    notes += session.policy_notices(dataset) if session else []
    if evaluation.policy.rule.max_tries and not (session and session.policy):
        notes.append(TRIES_NOT_STORED)
    if any(candidate.error for candidate in candidates):
        return Result("error", candidates, notes=notes)
    require = options.require or ("any" if options.promote else "all")
    passed = (all if require == "all" else any)(each.verdict == "pass" for each in candidates)
    return Result("pass" if passed else "blocked", candidates, notes=notes)


def promote_best(evaluation: Evaluation, result: Result, alias: str) -> Result:
    """Set the alias on the best passing candidate. If none can take it, the run is blocked."""
    assert evaluation.session is not None
    promotable = [
        each
        for candidate, each in zip(evaluation.config.candidates, result.candidates, strict=True)
        if each.verdict == "pass" and source_type(candidate).can_be_version
    ]
    text = "Only embeddings or modules in memory pass, and those cannot be promoted."
    notice = Notice("not_promotable", text, alias)
    try:
        if promotable:
            succession = evaluation.session.choose_successor(alias, promotable)
            result = replace(result, comparison=succession.comparison)
            return replace(result, promotion=evaluation.session.promote(alias, succession))
    except BlockedError as error:
        notice = Notice("promotion_refused", str(error), alias)
    except Exception as error:
        return replace(result, verdict="error", error=Failure.of(error))
    return replace(result, verdict="blocked", notes=[*result.notes, notice])
