"""`diagnose`: score as a dry `evaluate` does, analyse each candidate, compare them, then log."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.data.labels.regions import Regions, read_regions
from candor_registry.diagnostics.across_candidates import compare_candidates
from candor_registry.diagnostics.base import COLLAPSED, ScoredFinding
from candor_registry.diagnostics.controls import RandomWeightsScore
from candor_registry.diagnostics.erasure import ErasureRetention
from candor_registry.diagnostics.reembedding import Erasure, Reembedder, plan_erasures
from candor_registry.diagnostics.results import DiagnosedCandidate, DiagnosisResult
from candor_registry.diagnostics.suite import analyse
from candor_registry.errors import DataError, InputError, did_you_mean, format_list
from candor_registry.notices import Notice
from candor_registry.results import Failure
from candor_registry.scoring import Scored
from candor_registry.workflows import evaluate
from candor_registry.workflows.request import Options
from candor_registry.workflows.resolve import ResolvedCandidate

logger = logging.getLogger(__name__)


def diagnose(
    config: Config, options: Options, *, only: Sequence[str], random_weights: bool
) -> DiagnosisResult:
    """Explain each candidate's scores, for the findings in ``only`` or else for all."""
    started = datetime.now(UTC)
    with evaluate.prepare(config, replace(options, dry_run=True)) as evaluation:
        dataset, model = evaluation.dataset, evaluation.config.model
        stored = evaluation.session.policy if evaluation.session else None
        regions = _regions(dataset)  # wrong masks and boxes show before the long work starts
        plans = {
            name: plan_erasures(dataset, regions.get(name, {}))
            for name in _chosen_findings(only, list(dataset.labels))
        }
        candidates: list[DiagnosedCandidate] = []
        notes: list[Notice] = []
        for entry, scored in evaluate.score_candidates(evaluation):
            candidate = DiagnosedCandidate(evaluate.publish(evaluation, entry, scored)[0])
            try:
                notes += scored.notes if scored else []
                if scored and candidate.result.findings:  # with a training overlap, none count
                    candidate = _analyse(
                        candidate, entry, scored, dataset, plans, options, random_weights
                    )
            except (Exception, SystemExit) as error:
                if isinstance(error, DataError) and not any(each.diagnoses for each in candidates):
                    raise
                failed = replace(entry, failure=Failure.of(error))
                candidate = DiagnosedCandidate(failed.failed_result())
            candidates.append(candidate)
            del scored  # frees its vectors before the next candidate's are made
        overall = evaluate.overall_result(evaluation, [each.result for each in candidates], notes)
    diagnosed = DiagnosisResult(
        overall,
        *compare_candidates(candidates, config.candidates),
        policy=stored or evaluation.policy,
        policy_is_stored=stored is not None,
        judged_at=started,
    )
    if model and not options.dry_run:
        return _log(diagnosed, model, dataset)
    no_run = Notice("no_model", "No model is named, so there is no run to log to.")
    why = evaluate.logging_notices(model, dry_run=True) if model else [no_run]
    return replace(diagnosed, overall=replace(overall, notes=[*overall.notes, *why]))


def _regions(dataset: Dataset) -> Regions:
    """Read the masks and boxes, which each test set names for itself."""
    if not dataset.test_sets:
        return read_regions(dataset)
    regions: Regions = {name: {} for name in dataset.labels}
    start = 0
    for test_set, part in dataset.test_sets.items():
        try:
            for name, found in read_regions(part).items():
                regions[name] |= {start + place: region for place, region in found.items()}
        except DataError as error:
            raise DataError(f"Test set {test_set}: {error}") from None
        start += len(part)
    return regions


def _chosen_findings(only: Sequence[str], findings: list[str]) -> list[str]:
    for name in only:
        if name.casefold() not in map(str.casefold, findings):
            hint = did_you_mean(name, findings) or f" They are: {format_list(findings, 30)}."
            raise InputError(f"--only {name} is not one of the findings.{hint}")
    return [name for name in findings if not only or name.casefold() in map(str.casefold, only)]


def _analyse(
    candidate: DiagnosedCandidate,
    entry: ResolvedCandidate,
    scored: Scored,
    dataset: Dataset,
    plans: Mapping[str, list[Erasure]],
    options: Options,
    random_weights: bool,
) -> DiagnosedCandidate:
    """Add every analysis that needs no other candidate, for the findings in ``plans``."""
    logger.info("Diagnosing %s.", entry.candidate.label)
    dataset = entry.cases or dataset  # or a copy could lie in another fold than its original
    groups, patients_known = (dataset.patients, dataset.sites), dataset.patient_ids is not None
    findings = {f: ScoredFinding(dataset.labels[f], scored.discordance[f], *groups) for f in plans}
    diagnoses, heads = analyse(
        scored.vectors, findings, patients_known=patients_known, device=options.device
    )
    again = Reembedder(entry.encoder, dataset, options.device, options.track)
    if random_weights:
        random = again.random_weights(findings)
    else:
        random = dict.fromkeys(findings, RandomWeightsScore(reason="It is switched off."))
    if any(each.probe_auroc.reason == COLLAPSED for each in diagnoses.values()):
        erased = dict.fromkeys(findings, ErasureRetention(reason=COLLAPSED))
    else:
        erased = again.erasure(scored.vectors, plans, findings)
    diagnoses = {
        name: replace(each, random_weights_score=random[name], erasure_retention=erased[name])
        for name, each in diagnoses.items()
    }
    return DiagnosedCandidate(candidate.result, diagnoses, scored.record, heads, scored.notes)


def _log(diagnosed: DiagnosisResult, model: str, dataset: Dataset) -> DiagnosisResult:
    """Add each diagnosis to its candidate's run. A failure loses nothing that was computed."""
    from candor_registry.registry.tracking.diagnoses import log_diagnosis
    from candor_registry.report.html.diagnosis import diagnosis_page

    candidates = []
    for candidate in diagnosed.candidates:
        result = candidate.result
        if candidate.record and not result.error:
            own = diagnosed.only(candidate)
            try:
                result = log_diagnosis(model, candidate.record, dataset, own, diagnosis_page(own))
            except Exception as error:
                result = replace(result, error=Failure.of(error))
        candidates.append(replace(candidate, result=result))
    return replace(diagnosed, candidates=candidates)
