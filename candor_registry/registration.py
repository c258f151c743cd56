"""Put a policy on a registered model."""

import logging
from dataclasses import dataclass

from candor_registry.config import Config
from candor_registry.data.dataset import load_dataset
from candor_registry.errors import InputError
from candor_registry.gate import tags
from candor_registry.gate.changes import changes
from candor_registry.gate.documents import BadDocumentError, NewerFormatError
from candor_registry.gate.policy import Policy
from candor_registry.gate.stored import judge
from candor_registry.gate.trust import Signer, Trust
from candor_registry.policy_draft import completed, draft_policy
from candor_registry.progress import Track
from candor_registry.registry.catalogue import Model, Registry, open_registry
from candor_registry.registry.policies import write_policy
from candor_registry.registry.version_tags import refresh_display_tags
from candor_registry.result import Registration, VersionChange

logger = logging.getLogger(__name__)


def register(config: Config, *, dry_run: bool, track: Track) -> Registration:
    if config.model is None:
        raise InputError("No model is named. Add --model NAME, or `model` in candor.yaml.")
    with open_registry() as registry:
        signer = Signer() if dry_run else Signer.from_environment()
        if not dry_run:
            signer.check(Policy.kind, registry.trust)
        model = registry.find_model(config.model)
        previous = _Previous.of(model, registry.trust)
        config = completed(config, previous.policy)
        dataset = load_dataset(config.data, config.findings, track=track)
        policy = draft_policy(config, dataset, previous.policy)
        return _put(registry, signer, model, previous, policy, dry_run=dry_run)


@dataclass(frozen=True)
class _Previous:
    """The stored policy, which may be replaced even if it cannot be trusted."""

    policy: Policy | None = None
    in_force: bool = False

    @classmethod
    def of(cls, model: Model | None, trust: Trust) -> "_Previous":
        if model is None or not model.has_policy:
            return cls()
        try:
            return cls(model.policy(trust), in_force=True)
        except NewerFormatError:
            raise
        except BadDocumentError as error:
            logger.warning("%s It is being replaced: check the new one below.", error)
        try:
            return cls(model.policy(Trust()))
        except BadDocumentError:
            return cls()


def _put(
    registry: Registry,
    signer: Signer,
    model: Model | None,
    previous: _Previous,
    policy: Policy,
    *,
    dry_run: bool,
) -> Registration:
    old = previous.policy
    unchanged = (
        old is not None
        and model is not None
        and previous.in_force
        and old == policy.model_copy(update={"serial": old.serial})
        and signer.has_signed(str(tags.policy_text(model.tags)))
    )
    if unchanged and old:
        policy = old
    elif not dry_run:
        write_policy(registry, signer, policy, model)
    versions = []
    for version in registry.versions(model) if model else ():
        assert model is not None
        after = judge(policy, version, registry.trust)
        if not dry_run and tags.RECORD in version.tags:
            refresh_display_tags(registry, version, after)
        before = judge(model, version, registry.trust)
        versions.append(VersionChange.of(version.number, version.promotions(after), before, after))
    return Registration(
        policy=policy,
        outcome="unchanged" if unchanged else "would_register" if dry_run else "registered",
        changes=changes(old, policy) if old else [],
        versions=versions,
    )
