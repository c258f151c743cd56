"""Judge a version with its files read, which the plain gate does not do."""

from mlflow.exceptions import MlflowException

from candor_registry.gate.decision import BlockReason, Decision
from candor_registry.gate.stored import judge
from candor_registry.registry.client import Model, Registry, Version
from candor_registry.registry.errors import files_are_gone
from candor_registry.registry.versions.model_files import current_digest


def digest_if_there(version: Version) -> str | None:
    """Return the digest of the version's files, or None if they are gone."""
    try:
        return current_digest(version)
    except (MlflowException, OSError) as error:
        if not files_are_gone(error):
            raise
        return None


def judge_with_files(registry: Registry, model: Model, version: Version) -> Decision:
    """Judge a version, and block it if its files are gone or are not those that were scored."""
    decision = judge(model, version, registry.trust)
    if not decision.passed:
        return decision
    if digest := digest_if_there(version):
        return judge(model, version, registry.trust, files_digest=digest)
    gone = BlockReason("bad_record", "The version's files are gone.")
    return Decision(decision.policy, decision.record, block_reason=gone)
