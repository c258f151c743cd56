"""`register`: put a policy on a registered model, and keep its versions usable."""

import logging
from dataclasses import dataclass, replace

from candor_registry._utils.progress import ProgressTracker
from candor_registry.config import Config, Device
from candor_registry.encoders.settings import Candidate
from candor_registry.errors import InputError
from candor_registry.gate.decision import Decision
from candor_registry.gate.policy_diff import changes, dropped_sets, no_longer_gated
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import BadDocumentError, NewerFormatError
from candor_registry.gate.schema.policy import Policy, Rule
from candor_registry.gate.schema.subgroups import DATA_SET, subgroup_name
from candor_registry.gate.signing.trust import TRUSTED_KEYS, Signer, Trust
from candor_registry.gate.stored import judge
from candor_registry.registry.client import Model, Registry, Version, open_registry
from candor_registry.registry.pages.client import outdate_runs_without_versions, refresh_pages
from candor_registry.registry.policies import write_policy
from candor_registry.registry.versions.rescoring import needs_rescoring
from candor_registry.results import Failure, Registration, VersionChange
from candor_registry.workflows.evaluate import run
from candor_registry.workflows.feature_data import load_for_policy
from candor_registry.workflows.findings import no_longer_labelled
from candor_registry.workflows.policy_draft import (
    check_record_fits,
    complete_config,
    draft_policy,
    no_longer_judged,
)
from candor_registry.workflows.request import Options

logger = logging.getLogger(__name__)

# How a model is used, as opposed to what passes: `--from` leaves these to the model itself.
_OWN_RULES = {"admit", "free_aliases"}


@dataclass(frozen=True)
class RegisterOptions:
    track: ProgressTracker
    origin: str | None = None
    rescore: bool = False
    dry_run: bool = False
    device: Device = "auto"


def register(config: Config, options: RegisterOptions) -> tuple[Registration, list[Failure]]:
    """Write the policy. Also returns the failures of versions that could not be scored again."""
    if config.model is None:
        raise InputError("No model is named. Add --model NAME, or `model` in candor.yaml.")
    if options.rescore and config.data.labels is None and not config.test_sets:
        raise InputError("--rescore needs the data. Add --labels FILE, or a candor.yaml.")
    with open_registry() as registry:
        signer = Signer() if options.dry_run else Signer.from_environment()
        if not options.dry_run:
            signer.check(Policy.kind, registry.trust)
        if options.rescore:
            _check_trusts_as_the_server(registry)
        model = registry.find_model(config.model)
        previous, in_force = _stored_policy(model, registry.trust)
        if options.origin is None:
            full = complete_config(config, previous)
            dataset = load_for_policy(full, previous, options.track)
            policy = draft_policy(full, dataset, previous)
            check_record_fits(policy, previous, dataset, registry.abilities.version_tag_length)
            config = config.model_copy(update={"test_sets": full.test_sets})  # for --rescore
        else:
            policy = _copied_policy(registry, options.origin, config, previous)

        registration = Registration(
            policy,
            "would_register" if options.dry_run else "registered",
            changes(previous, policy) if previous else [],
            versions=[],
            dropped=no_longer_gated(previous, policy) if previous else [],
            unjudged=no_longer_judged(previous, policy) if previous else [],
        )
        if model and previous and in_force and _is_unchanged(previous, policy, model, signer):
            registration = replace(registration, policy=previous, outcome="unchanged")
        elif not options.dry_run:
            write_policy(registry, signer, policy, model)
        if not options.dry_run:  # before any rescoring, which may take hours
            refresh_pages(registry, policy.model)
            if previous is None or registration.changes:
                outdate_runs_without_versions(registry, previous, policy)
        if model is None:
            return registration, []
        return _update_versions(registry, model, registration, config, options)


def _check_trusts_as_the_server(registry: Registry) -> None:
    """Require the server's keys here too, or a record that it refuses would look current."""
    status = registry.status_if_readable()
    trusted = {key.id for key in registry.trust.keys}
    if status and status.keys and not (trusted and trusted <= status.keys.keys()):
        raise InputError(
            f"--rescore must know which records the server trusts. Set {TRUSTED_KEYS} to a copy "
            "of the server's file."
        )


def _stored_policy(model: Model | None, trust: Trust) -> tuple[Policy | None, bool]:
    """Return the stored policy, and whether it is in force. An untrusted one can be built on."""
    if model is None:
        return None, False
    try:
        return model.policy(trust), True
    except NewerFormatError:
        raise
    except BadDocumentError as error:
        logger.warning("%s It is being replaced: check the new one below.", error)
    try:
        return model.policy(Trust()), False
    except BadDocumentError:
        return None, False


def _copied_policy(
    registry: Registry, origin: str, config: Config, previous: Policy | None
) -> Policy:
    if origin == config.model:
        raise InputError(f"--from names {origin} itself. Name the model to set with --model.")
    policy = registry.model(origin).policy(registry.trust)
    if policy is None:
        raise InputError(f"{origin} has no policy to copy. Register it first.")
    own = (previous.rule.model_dump() if previous else {}) | config.gate.given()
    # A limit that only this model has, as production may, is not lost by following the data.
    kept = _OWN_RULES | ({"max_regression"} if policy.rule.max_regression is None else set())
    rule = policy.rule.model_copy(update={key: own[key] for key in own.keys() & kept})
    serial = previous.serial + 1 if previous else 1
    return policy.model_copy(update={"model": config.model, "serial": serial, "rule": rule})


def _is_unchanged(previous: Policy, policy: Policy, model: Model, signer: Signer) -> bool:
    same = previous.fields() == policy.fields() | {"serial": previous.serial}
    return same and signer.has_signed(str(tags.policy_text(model.tags)))


def _update_versions(
    registry: Registry,
    model: Model,
    registration: Registration,
    config: Config,
    options: RegisterOptions,
) -> tuple[Registration, list[Failure]]:
    """Rescore if asked, and report each version's change. ``model`` holds the earlier policy."""
    policy = registration.policy
    # The aliases are read anew: one may have been set while the data was read.
    trust, versions = registry.trust, registry.versions(registry.model(model.name))
    before = {version.number: judge(model, version, trust) for version in versions}
    failures: list[Failure] = []
    if options.rescore:
        due = [v for v in versions if needs_rescoring(v, policy, before[v.number].passed, trust)]
        if due and options.dry_run:
            logger.info("--rescore would score %s.", ", ".join(version.uri for version in due))
        elif due:
            failures = _rescore(due, config, options)
            versions = [registry.version(model.name, number) for number in before]
    effects = []
    for version in versions:
        after = judge(policy, version, trust)
        holds = version.promotions(after, newest=version is versions[-1])
        effects.append(VersionChange.of(version.number, holds, before[version.number], after))
    freed = [
        n for n, each in before.items() if registration.unjudged and _may_be_freed(each, policy)
    ]
    return replace(registration, versions=effects, blocked_by_unjudged=freed), failures


def _may_be_freed(before: Decision, policy: Policy) -> bool:
    """Return whether its scores blocked a version, but in no test set that is still judged."""
    if before.policy is None or not before.blocking_results:
        return False
    gone = {subgroup_name(DATA_SET, name) for name in dropped_sets(before.policy, policy)}
    unlabelled = {
        (finding, subgroup_name(DATA_SET, name))
        for name, finding in no_longer_labelled(before.policy, policy)
    }
    return not any(
        subgroup.startswith(subgroup_name(DATA_SET, ""))
        and subgroup not in gone
        and (finding, subgroup) not in unlabelled
        and finding in policy.gated
        for finding, subgroup in before.blocking_results
        if subgroup
    )


def _rescore(versions: list[Version], config: Config, options: RegisterOptions) -> list[Failure]:
    configured = {candidate.encoder: candidate for candidate in config.candidates}
    candidates = tuple(configured.get(v.uri) or Candidate(encoder=v.uri) for v in versions)
    # The findings and the rule come from the policy that was just written.
    config = config.with_candidates(candidates).model_copy(update={"findings": {}, "gate": Rule()})
    result = run(config, Options(device=options.device, require_policy=True, track=options.track))
    return [candidate.error for candidate in result.candidates if candidate.error]
