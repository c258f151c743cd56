"""Score the table of an ``mlflow.models.evaluate`` call under the gate's rule."""

import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, RunTag

from candor_mlflow.subgroups import attributes_in, check_subgroups, score_attribute
from candor_registry import recorded_caveats
from candor_registry.config import Config
from candor_registry.data.images.near_copies import near_copies
from candor_registry.data.labels import headers
from candor_registry.data.settings import NONE
from candor_registry.errors import InputError, did_you_mean, format_list, pluralise
from candor_registry.gate.builders import build_policy, build_record
from candor_registry.gate.caveats import caveat_codes
from candor_registry.gate.decision import Decision, decide
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import PolicyData
from candor_registry.gate.schema.record import Tries
from candor_registry.gate.schema.run_metrics import PASSED, run_metrics
from candor_registry.gate.schema.subgroups import PolicyAttribute
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.identity import EncoderIdentity
from candor_registry.metric.api import candor_scores
from candor_registry.metric.inputs import Floats, Integers, as_embeddings, as_labels
from candor_registry.notices import Notice
from candor_registry.report import wording
from candor_registry.results import CandidateResult, Result

logger = logging.getLogger(__name__)

_KEYS = ("findings", "patient", "site", "subgroups", "gate", "training_patients")


def evaluate_table(
    dataset: Any, model: Any, predictions: str | None, settings: Mapping[str, Any], run_id: str
) -> dict[str, float]:
    """Score and judge the embeddings, log the result to the run, and return its metrics."""
    table = pd.DataFrame(dataset.features_data).reset_index(drop=True)
    findings = settings.get("findings")
    if dataset.has_targets:
        target = dataset.targets_name or "target"
        table[target] = dataset.labels_data
        findings = findings or [target]
    config = _parse({**settings, "findings": findings})
    labels = {name: _column(table, each.column or name) for name, each in config.findings.items()}
    patients = _patients(table, None if config.data.patient is None else str(config.data.patient))
    site_columns = [_column(table, str(site)) for site in config.data.site]
    parted_by = {name: _column(table, str(each)) for name, each in config.data.subgroups.items()}

    if model is not None:
        # The model must not see the answers.
        known = (*labels.values(), patients, *site_columns, *parted_by.values())
        inputs = table.drop(columns=[each.name for each in known if each is not None])
        is_array = isinstance(dataset.features_data, np.ndarray)
        output = model.predict(inputs.to_numpy() if is_array else inputs)
        embeddings = output[predictions] if predictions else output
    elif dataset.has_predictions:
        embeddings = dataset.predictions_data
    else:
        raise InputError("Give a model, or name the column of embeddings with predictions=.")
    vectors = as_embeddings(_as_matrix(embeddings))
    sites = _sites(site_columns)
    scores = candor_scores(vectors, labels, patients=patients, sites=sites)
    codes = np.arange(len(table)) if patients is None else pd.factorize(patients)[0]
    attributes = attributes_in(parted_by, config, codes)
    data = PolicyData(
        fingerprint=None,
        images=len(table),
        patients=None if patients is None else patients.nunique(),
        sites=max(score.sites + score.sites_left_out for score in scores.values()),
        settings={},
        subgroups={
            name: PolicyAttribute(digest=each.digest, sizes=tuple(each.sizes.items()))
            for name, each in attributes.items()
        },
    )
    checked = {name: as_labels(column, len(table)) for name, column in labels.items()}
    policy = build_policy(config.findings, checked, data, config.gate)
    used = {each.name for each in (*labels.values(), *site_columns)}
    seen = list(_unused_sites(table.drop(columns=list(used))))
    if model is None:
        seen.append(recorded_caveats.PRECOMPUTED)
    else:
        seen += recorded_caveats.logits_notices(vectors.shape[1], len(labels))
        seen += [] if "training_patients" in settings else [recorded_caveats.TRAINING_UNCHECKED]
    record = build_record(
        "the evaluated model",
        EncoderIdentity(None, {}),
        scores,
        caveats=_caveats(seen, vectors, checked, codes, site_columns),
        subgroups={
            name: score_attribute(each, vectors, checked, codes, sites)
            for name, each in attributes.items()
        },
    )
    # It reads no registry, so it knows of no other try.
    record = record.model_copy(update={"tries": Tries(number=1, total=1)})
    return _log(decide(policy, record), run_id)


def _unused_sites(unused: pd.DataFrame) -> Iterator[Notice]:
    for name, cells in unused.items():
        if headers.reads_as(headers.SITE, str(name)) and cells.astype(str).nunique() > 1:
            text = (
                f"Column {name!r} looks like a site or view but is not used, so an encoder can "
                "pass by telling its values apart. Add it to `site` in evaluator_config."
            )
            yield Notice("site_unused", text, str(name))


def _caveats(
    seen: list[Notice],
    vectors: Any,
    labels: Mapping[str, Floats],
    patients: Integers,
    site_columns: list["pd.Series[Any]"],
) -> dict[str, str]:
    """Return a record's caveats: those ``seen``, near copies, and the sites that do not count."""
    rows = np.arange(len(vectors))
    if len(pairs := near_copies(vectors, patients)):
        where = format_list([f"{first} and {second}" for first, second in pairs.tolist()], 20)
        text = (
            f"{pluralise(len(pairs), 'pair')} of rows from different patients may be near copies "
            f"(positions {where}). Copies flatter a score: remove them, or give them one patient."
        )
        seen = [*seen, Notice("near_copies", text)]
    texts = recorded_caveats.caveat_texts(seen)
    if site_columns:
        sites, values = pd.MultiIndex.from_arrays(site_columns).factorize()
        names = [", ".join(map(str, each)) for each in values]
        texts |= recorded_caveats.sites_left_out(labels, patients, sites, names, rows)
    return texts


def _parse(settings: Mapping[str, Any]) -> Config:
    for key in settings.keys() - set(_KEYS):
        hint = did_you_mean(key, _KEYS) or f" The keys are: {', '.join(_KEYS)}."
        raise InputError(f"evaluator_config has an unknown key, {key!r}.{hint}")
    if settings.get("training_patients", NONE) != NONE:
        raise InputError(
            f"In evaluator_config, training_patients can only be `{NONE}`. To check a list of "
            "patients, use `candor-registry evaluate`."
        )
    data = {key: settings[key] for key in ("patient", "site", "subgroups") if key in settings}
    config = Config.parse(
        {"findings": settings["findings"], "gate": settings.get("gate"), "data": data},
        "evaluator_config",
    )
    if not config.findings:
        raise InputError("No finding is named. Give targets=, or `findings` in evaluator_config.")
    if any(finding.values or finding.negative for finding in config.findings.values()):
        raise InputError(
            "The evaluator takes columns of 1, 0 and NaN, so leave out `values` and `negative`."
        )
    if config.gate.max_regression is not None:
        raise InputError(
            "The evaluator knows no alias's holder, so it cannot check gate.max_regression. Leave "
            "that out here; `candor-registry evaluate --promote` checks it."
        )
    if "accept_embeddings" in config.gate.given():
        logger.warning(
            "gate.accept_embeddings has no effect here, as the evaluator gives no version a "
            "record. To block ready-made embeddings, list `precomputed` in gate.deny."
        )
    check_subgroups(config)
    return config


def _column(table: pd.DataFrame, name: str) -> "pd.Series[Any]":
    if name not in table.columns:
        hint = did_you_mean(name, map(str, table.columns))
        raise InputError(f"The data has no column {name!r}.{hint}")
    return table[name]


def _patients(table: pd.DataFrame, name: str | None) -> "pd.Series[Any] | None":
    if name is not None:
        return None if name == NONE else _column(table, name)
    for column in (name for name in table.columns if headers.reads_as(headers.PATIENT, name)):
        raise InputError(
            f"Column {column!r} looks like a patient id, and leaving patients out lets useless "
            f"encoders pass. Set `patient` in evaluator_config to it, or to `{NONE}`."
        )
    return None


def _sites(columns: list["pd.Series[Any]"]) -> Any:
    """Number the combinations of the columns' values, with NaN where one is missing."""
    return columns[0].groupby(columns).ngroup() if columns else None


def _as_matrix(embeddings: Any) -> Any:
    """Turn a column of vectors into rows, and leave anything else for the metric to check."""
    if isinstance(embeddings, pd.DataFrame) and embeddings.shape[1] == 1:
        embeddings = embeddings.iloc[:, 0]
    is_column = isinstance(embeddings, pd.Series | np.ndarray) and embeddings.ndim == 1
    return list(embeddings) if is_column else embeddings


def _log(decision: Decision, run_id: str) -> dict[str, float]:
    assert decision.policy is not None
    metrics = {**run_metrics(decision), PASSED: float(decision.passed)}
    candidate = CandidateResult.of(decision, run_id=run_id)
    result = Result(decision.verdict, [candidate], notes=policy_notices(decision.policy))
    caveats = wording.own_caveats(candidate.with_all_caveats())
    notes = [*wording.own_notes(candidate), *wording.run_notes(result)]
    for line in (*grouped_reasons(candidate.findings, candidate.reasons), *caveats, *notes):
        logger.warning("%s", line)
    client, now = MlflowClient(), int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(key, value, now, 0) for key, value in metrics.items()],
        tags=[RunTag(tags.CAVEATS, caveat_codes(decision.caveats) or "none")],
    )
    client.log_dict(run_id, result.to_dict(), "candor/result.json")
    return metrics
