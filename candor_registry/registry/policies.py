"""Write a policy to its registered model."""

from mlflow.exceptions import MlflowException

from candor_registry.errors import CandorError
from candor_registry.gate.history.changes import policy_set
from candor_registry.gate.history.entries import Basis
from candor_registry.gate.policy_diff import changes
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.signing.trust import Signer
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.history.recording import keep_promoted, record


def write_policy(registry: Registry, signer: Signer, policy: Policy, seen: Model | None) -> None:
    """Store the policy, unless another has replaced the one on ``seen`` since it was read."""
    text = signer.dump(policy)
    policy_tags = tags.policy_tags(text, policy.serial)
    registry.scan.reconsider(policy.model)
    if seen is None:
        try:
            registry.client.create_registered_model(policy.model, tags=policy_tags)
            record(registry, policy.model, policy_set(policy_tags), Basis(text))
            return
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    model = registry.model(policy.model)
    if model.tags.get(tags.POLICY) != (seen.tags.get(tags.POLICY) if seen else None):
        current = model.policy(registry.trust)
        if current and not changes(current, policy):
            return
        raise CandorError(f"The policy of {policy.model} changed during the run. Run it again.")
    keep_promoted(registry, model)
    for key, value in policy_tags.items():
        registry.client.set_registered_model_tag(policy.model, key, value)
    record(registry, policy.model, policy_set(policy_tags), Basis(text))
    for key in model.tags.keys() - policy_tags.keys():
        serial = tags.part_serial(key)
        if serial is not None and serial <= policy.serial:
            registry.client.delete_registered_model_tag(policy.model, key)
