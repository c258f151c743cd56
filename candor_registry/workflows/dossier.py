"""`dossier`: gather the evidence for one version."""

from contextlib import suppress

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.errors import InputError
from candor_registry.evaluation_context import EvaluationContext
from candor_registry.gate.history.events import Event, History
from candor_registry.gate.schema.names import model_named_in
from candor_registry.gate.schema.record import Record
from candor_registry.registry.client import Registry, Version, open_registry
from candor_registry.registry.history.reading import read_history
from candor_registry.registry.tracking.contexts import read_context
from candor_registry.registry.versions.integrity import judge_with_files
from candor_registry.report.dossier import Dossier
from candor_registry.workflows.gate import gate_result


def dossier(uri: str) -> Dossier:
    """Judge the version with its files read, and collect what the registry knows of it."""
    with open_registry() as registry:
        version = registry.resolve(uri)
        decision = judge_with_files(registry, registry.model(version.model), version)
        history = read_history(registry, version.model)
        events = [*_events_of_origin(registry, version), *history.events]
        return Dossier(
            result=gate_result(registry, version, decision),
            decision=decision,
            holds=version.promotions(decision),
            history=history,
            evaluations=[each for each in events if each.entry.action == "evaluation"],
            context=_context(registry, version, decision.record, history),
        )


def _events_of_origin(registry: Registry, version: Version) -> list[Event]:
    """Return the events of the model that a copy came from, where its rivals were tried."""
    if version.is_copy:
        with suppress(InputError):  # that model is gone, or never had a policy
            if (origin := model_named_in(version.source)) != version.model:
                return read_history(registry, origin).events
    return []


def _context(
    registry: Registry, version: Version, record: Record | None, history: History
) -> EvaluationContext | None:
    if record is None:
        return None
    runs = [event.entry.run_id for event in reversed(history.of_version(version.number))]
    try:
        return read_context(registry, record, [version.run_id, *runs])
    except NewerFormatError:
        raise
    except BadDocumentError:
        return None
