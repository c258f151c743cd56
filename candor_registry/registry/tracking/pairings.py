"""Store a version's pairing data with its run, and read a model's versions for a comparison."""

from functools import partial
from pathlib import Path

from mlflow.exceptions import MlflowException

from candor_registry._utils.digests import digest_of
from candor_registry.comparison.entry import ComparisonEntry
from candor_registry.comparison.pairing import ComparedFinding, Pairing
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import BadDocumentError
from candor_registry.gate.schema.record import Record
from candor_registry.gate.stored import judge
from candor_registry.metric.bounds import METRIC_VERSION
from candor_registry.notices import Notice
from candor_registry.registry.client import Model, Registry, Version
from candor_registry.registry.errors import files_are_gone, is_missing
from candor_registry.registry.scratch import scratch_folder
from candor_registry.registry.versions.promotion import trust_notes
from candor_registry.results import CandidateResult

"""Names the run that scored a version, where that is not its source run."""


def _artifact(record: Record) -> str:
    """Return the file's path, named by the scores so that rescoring leaves copies their own."""
    scores = {"encoder", "revision", "settings", "data", "metric", "findings"}
    return f"candor/pairing/{digest_of(record.model_dump(mode='json', include=scores))[:32]}.json"


def keep_pairing(registry: Registry, result: CandidateResult, record: Record | None) -> None:
    """Does nothing in a dry run, or for scores that belong to no version."""
    if not (record and result.pairing and result.model and result.version and result.run_id):
        return
    client = registry.client
    client.log_dict(result.run_id, result.pairing, _artifact(record))
    if client.get_model_version(result.model, result.version).run_id != result.run_id:
        client.set_model_version_tag(result.model, result.version, tags.RUN, result.run_id)


def _load(registry: Registry, version: Version, record: Record) -> Pairing:
    for run_id in filter(None, (version.run_id, version.tags.get(tags.RUN))):
        try:
            with scratch_folder() as folder:
                file = registry.client.download_artifacts(run_id, _artifact(record), str(folder))
                return Pairing.parse(Path(file).read_text(encoding="utf-8", errors="replace"))
        except (MlflowException, OSError) as error:
            run_is_gone = isinstance(error, MlflowException) and is_missing(error)
            if not (run_is_gone or files_are_gone(error)):
                raise
    raise BadDocumentError(
        "No pairing data is stored for its scores: an older release made them, or their run is "
        f"gone. Evaluate {version.uri} again."
    )


def comparison_entry(registry: Registry, model: Model, version: Version) -> ComparisonEntry | str:
    """Build a version's comparison entry, or return the reason why it is excluded."""
    decision, record = judge(model, version, registry.trust), version.record(registry.trust)
    if not isinstance(record, Record):
        return record.reason
    if not record.is_for(version.location):
        return "The record is for other files than this version's."
    if record.metric != METRIC_VERSION:
        return f"It was scored with version {record.metric} of the metric."
    if decision.has_overlap or (record.training and record.training.overlap):
        return "It was trained on patients of the evaluation data."
    if decision.block_reason and decision.block_reason.kind in ("unchecked", "superseded"):
        return decision.block_reason.reason
    gated = decision.policy.gated if decision.policy else []
    entry = ComparisonEntry(
        source=version.uri,
        encoder=record.encoder,
        revision=record.revision,
        settings=record.settings,
        name=record.name,
        verdict=decision.verdict,
        fingerprint=record.data,
        findings={
            name: ComparedFinding(**finding.model_dump(), gated=name in gated)
            for name, finding in record.findings.items()
        },
        aliases=version.aliases,
        cohorts={name: finding.labels for name, finding in record.findings.items()},
    ).with_subgroups(decision.findings)
    return entry.with_pairing(partial(_load, registry, version, record))


def version_entries(registry: Registry, name: str) -> list[ComparisonEntry | Notice]:
    """Return each version's comparison entry, or a notice of why it is left out."""
    model = registry.model(name)
    found: list[ComparisonEntry | Notice] = []
    for version in registry.versions(model):
        entry = comparison_entry(registry, model, version)
        if isinstance(entry, str):
            found.append(Notice("not_compared", f"{version.uri} is left out. {entry}", version.uri))
        else:
            found.append(entry)
    if any(isinstance(each, ComparisonEntry) for each in found):
        found += trust_notes(registry)
    message = f"{name} has no versions. `candor-registry evaluate` makes them."
    return found or [Notice("not_compared", message, name)]
