"""Pass a file's training overlap on to the versions whose records came from its vectors."""

from collections.abc import Iterator

from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Signer
from candor_registry.notices import Notice
from candor_registry.registry.client import Registry
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.versions.lookup import last_record
from candor_registry.registry.versions.training import store_training


def pass_on_overlap(
    registry: Registry, signer: Signer, model: str, record: Record
) -> Iterator[Notice]:
    """Store the overlap for their weights, and yield an alarm for each that needs someone to act.

    A clean list is not passed on: only an entry with `of` clears a version.
    """
    if record.of or not (record.revision and record.training and record.training.overlap):
        return
    for found in registry.search().mentioning(record.revision):
        held = last_record(found.tags)
        if not (held and held.of and (held.revision, held.data) == (record.revision, record.data)):
            continue
        update = {"training": record.training, "scored_at": record.scored_at}
        store_training(
            registry, signer, model, held.model_copy(update=update), None, needs_key=False
        )
        version = registry.version(found.name, str(found.version))
        decision = registry.judge(version)
        if decision.passed:  # this run has no key that may store the overlap
            text = (
                f"This overlap blocks {version.uri}, which was scored from these vectors, but "
                f"MLflow still holds its pass. Evaluate the file with `of: {version.uri}`."
            )
            yield Notice("old_pass_stored", text, version.uri, holds=version.promotions(decision))
            continue
        refresh_pages(registry, version.model)
        if holds := version.promotions(decision):
            text = (
                f"{version.uri} was scored from these vectors, so it is blocked now, but still "
                f"holds {', '.join(holds)}. Promote a passing version in its place."
            )
            yield Notice("blocked_but_promoted", text, version.uri, holds=holds)
