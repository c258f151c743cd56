"""`waive`: let findings of one version through the gate, until a date."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import product

from candor_registry._utils.actor import current_actor
from candor_registry.errors import InputError, did_you_mean, format_list
from candor_registry.gate.history.changes import document_set
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Files, Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import Signer
from candor_registry.gate.stored import check_not_newer
from candor_registry.registry.client import Registry, Version
from candor_registry.registry.history import recording
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.versions.affected import affected_versions
from candor_registry.registry.versions.model_files import current_digest
from candor_registry.results import Result
from candor_registry.workflows.gate import gate_result

_MAX_REASON_LENGTH = 1000
_MAX_NAME_LENGTH = 200


def waive(
    registry: Registry,
    version: Version,
    findings: Sequence[str],
    reason: str,
    until: date,
    *,
    subgroups: Sequence[str] = (),
    by: str | None = None,
) -> Result:
    """Waive each finding in each subgroup, and return the version's new verdict.

    Naming no finding means all of them, and so does naming no subgroup.
    """
    now, reason = datetime.now(UTC), " ".join(reason.split())
    by = " ".join((current_actor() if by is None else by).split())
    if not (0 < len(by) <= _MAX_NAME_LENGTH and by.isprintable()):
        raise InputError(f"--by must say who approves, in at most {_MAX_NAME_LENGTH} characters.")
    if not 0 < len(reason) <= _MAX_REASON_LENGTH:
        raise InputError(f"--reason must say why, in at most {_MAX_REASON_LENGTH:,} characters.")
    if until < now.date():
        raise InputError(f"--until {until} has passed: today is {now.date()} in UTC.")
    signer = Signer.from_environment()
    signer.check(Waiver.kind, registry.trust)
    model = registry.model(version.model)
    policy = model.policy(registry.trust)
    if policy is None:
        raise InputError(f"{version.model} has no policy, so there is nothing to waive.")
    named: list[str | None] = [_finding_in(policy, name) for name in findings] or [None]
    within: list[str | None] = [_subgroup_in(policy, name) for name in subgroups] or [None]
    subjects = list(product(named, within))
    for subject in subjects:
        check_not_newer(Waiver, version.tags.get(tags.waiver_tag(*subject)))

    files = Files(location=version.location, digest=current_digest(version))
    record = version.record(registry.trust)
    scored = record.files if isinstance(record, Record) else None
    if scored and scored.location == files.location and scored != files:
        raise InputError(
            f"The files of {version.uri} changed after it was scored, so a waiver would be void. "
            "Restore them, or score the version again."
        )
    recording.keep_version(registry, model, version, [tags.waiver_tag(*each) for each in subjects])
    for finding, subgroup in subjects:
        waiver = Waiver(
            finding=finding,
            subgroup=subgroup,
            by=by,
            reason=reason,
            until=until,
            files=files,
            issued_at=now,
            issued_on=version.name,
        )
        key, text = tags.waiver_tag(finding, subgroup), signer.dump(waiver)
        registry.set_version_tag(version.model, version.number, key, text)
        version = registry.version(version.model, version.number)
        recording.record(registry, version.model, document_set(version.number, key, text), version)
    # A copy's inherited waiver lapses if this one is shorter.
    copies = affected_versions(registry, record) if isinstance(record, Record) else []
    for name in dict.fromkeys([version.model, *(found.name for found, _ in copies)]):
        refresh_pages(registry, name)
    return gate_result(registry, version, registry.judge(version))


def _subgroup_in(policy: Policy, name: str) -> str:
    fixed = list(dict.fromkeys(scope.subgroup for scope in policy.scopes if scope.subgroup))
    for known in fixed:
        if known.casefold() == "=".join(map(str.strip, name.split("=", 1))).casefold():
            return known
    hint = f"Its subgroups are {format_list(fixed, 20)}." if fixed else "No subgroup can block."
    raise InputError(f"The policy gates no subgroup {name!r}. {hint}")


def _finding_in(policy: Policy, name: str) -> str:
    for known in policy.findings:
        if known.casefold() == name.strip().casefold():
            return known
    hint = did_you_mean(name, policy.findings) or f" It gates: {', '.join(policy.gated)}."
    raise InputError(f"The policy has no finding {name!r}.{hint}")
