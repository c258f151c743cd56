"""A diagnosis, in order: an evaluation that writes nothing, analyses, comparison, log."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.data.labels.regions import read_regions
from candor_registry.diagnostics.base import COLLAPSED, Finding
from candor_registry.diagnostics.controls import RandomWeightsScore
from candor_registry.diagnostics.erasure import ErasureRetention
from candor_registry.diagnostics.head_selection import panel
from candor_registry.diagnostics.heads import Calls
from candor_registry.diagnostics.reembedding import Erasure, Reembedder, plan_erasures
from candor_registry.diagnostics.results import Diagnosed, DiagnosedCandidate
from candor_registry.diagnostics.suite import Analysed, Diagnosis, analyse
from candor_registry.diagnostics.trends import Traits, trends
from candor_registry.embedding.embedder import Embedder
from candor_registry.errors import InputError, did_you_mean, format_list
from candor_registry.gate.schema.record import Record
from candor_registry.scoring import Scored
from candor_registry.workflows import evaluate
from candor_registry.workflows.resolve import Entry, failure_of

logger = logging.getLogger(__name__)

# What the evaluation says of its own logging is not true of the diagnosis.
_OF_THE_EVALUATION = ("Dry run:", "No model is named")


@dataclass(frozen=True)
class _Examined:
    record: Record
    traits: Traits
    findings: dict[str, Analysed]


class _Examiner:
    """Analyses each candidate as soon as it is scored, so that only its vectors are in memory."""

    def __init__(self, only: Sequence[str], random_weights: bool) -> None:
        self._only, self._random_weights = only, random_weights
        self._plans: dict[str, list[Erasure]] = {}
        self.examined: dict[int, _Examined] = {}
        """By the id of the config's entry."""

    def prepare(self, dataset: Dataset) -> None:
        """Wrong masks and boxes are found before the long work starts."""
        self.dataset, regions = dataset, read_regions(dataset)
        for name in _chosen(self._only, list(dataset.labels)):
            self._plans[name] = plan_erasures(dataset, regions.get(name, {}))

    def examine(self, entry: Entry, scored: Scored, embedder: Embedder) -> None:
        data, candidate, record = self.dataset, entry.candidate, scored.record
        logger.info("Diagnosing %s.", candidate.label)
        findings = {
            name: Finding(data.labels[name], scored.discordance[name], data.patients, data.sites)
            for name in self._plans
        }
        analysed = analyse(scored.vectors, findings, patients_known=data.patient_ids is not None)
        again = Reembedder(entry.source, data, embedder.device, embedder.track)
        if self._random_weights:
            random = again.random_weights(findings)
        else:
            random = dict.fromkeys(findings, RandomWeightsScore(reason="It is switched off."))
        if any(each.diagnosis.probe_auroc.reason == COLLAPSED for each in analysed.values()):
            erased = dict.fromkeys(findings, ErasureRetention(reason=COLLAPSED))
        else:
            erased = again.erasure(scored.vectors, self._plans, findings)
        for name, each in analysed.items():
            diagnosis = replace(
                each.diagnosis, random_weights_score=random[name], erasure_retention=erased[name]
            )
            analysed[name] = replace(each, diagnosis=diagnosis)
        weights = record.revision or candidate.encoder
        traits = Traits(weights, record.parameters, candidate.released, candidate.objective)
        self.examined[id(candidate)] = _Examined(record, traits, analysed)


def _chosen(only: Sequence[str], findings: list[str]) -> list[str]:
    for name in only:
        if name.casefold() not in map(str.casefold, findings):
            hint = did_you_mean(name, findings) or f" They are: {format_list(findings, 30)}."
            raise InputError(f"--only {name} is not one of the findings.{hint}")
    return [name for name in findings if not only or name.casefold() in map(str.casefold, only)]


def diagnose(
    config: Config, options: evaluate.Options, *, only: Sequence[str], random_weights: bool
) -> Diagnosed:
    examiner = _Examiner(only, random_weights)
    watched = replace(options, dry_run=True, on_data=examiner.prepare, on_scored=examiner.examine)
    result = evaluate.run(config, watched)
    examined = [examiner.examined.get(id(candidate)) for candidate in config.candidates]
    finished = [each for each in examined if each]
    compared = {
        name: _compare(name, finished) for name in (finished[0].findings if finished else ())
    }
    candidates = [
        DiagnosedCandidate(
            outcome, {name: compared[name][id(each)] for name in compared} if each else {}
        )
        for outcome, each in zip(result.candidates, examined, strict=True)
    ]
    notes = [note for note in result.notes if not note.startswith(_OF_THE_EVALUATION)]
    means = [_mean_score(each) for each in finished]
    diagnosed = Diagnosed(
        replace(result, notes=notes), candidates, trends([e.traits for e in finished], means)
    )
    model = next(filter(None, [config.model, *(each.model for each in result.candidates)]), None)
    if model is None or options.dry_run:
        why = (
            "Dry run: nothing was written to MLflow."
            if model
            else "No model is named, so there is no run to log to."
        )
        return replace(diagnosed, overall=replace(result, notes=[*notes, why]))
    return _logged(diagnosed, model, examined, examiner.dataset)


def _score(candidate: _Examined, finding: str) -> float:
    score = candidate.record.findings[finding].score
    return math.nan if score is None else score


def _mean_score(candidate: _Examined) -> float:
    """Which findings have a score depends on the data alone."""
    scores = [s for name in candidate.findings if math.isfinite(s := _score(candidate, name))]
    return sum(scores) / len(scores) if scores else math.nan


def _compare(finding: str, candidates: Sequence[_Examined]) -> Mapping[int, Diagnosis]:
    """Each candidate's diagnosis, by its id, with what only all of them together can show."""
    trend = trends([each.traits for each in candidates], [_score(e, finding) for e in candidates])
    heads: dict[str, Calls] = {}
    for place, each in enumerate(candidates, start=1):
        if linear := each.findings[finding].linear_head:
            sample, name = linear[0], each.record.name or each.record.encoder
            heads[f"{name} ({place})" if name in heads else name] = linear[1]
    together = panel(sample, heads) if len(heads) > 1 else None
    compared = {}
    for each in candidates:
        diagnosis = each.findings[finding].diagnosis
        selection = diagnosis.selection
        selection = replace(selection, across_candidates=together or selection.across_candidates)
        compared[id(each)] = replace(diagnosis, selection=selection, across_candidates=trend)
    return compared


def _logged(
    diagnosed: Diagnosed, model: str, examined: Sequence[_Examined | None], dataset: Dataset
) -> Diagnosed:
    """A failure to log loses nothing that was computed."""
    from candor_registry.registry.tracking.diagnoses import log_diagnosis
    from candor_registry.report.html.diagnosis import diagnosis_page

    candidates = []
    for candidate, each in zip(diagnosed.candidates, examined, strict=True):
        result = candidate.result
        if each and not result.error:
            own = diagnosed.only(candidate)
            try:
                result = log_diagnosis(model, each.record, dataset, own, diagnosis_page(own))
            except Exception as error:
                result = replace(result, error=failure_of(error))
        candidates.append(replace(candidate, result=result))
    return replace(diagnosed, candidates=candidates)
