"""Which versions `register --rescore` scores again."""

import logging

from candor_registry.gate.caveats import RECORDED
from candor_registry.gate.decision import decide
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import judge
from candor_registry.registry.client import Version
from candor_registry.registry.versions.integrity import digest_if_there

logger = logging.getLogger(__name__)


def needs_rescoring(version: Version, policy: Policy, passed_before: bool, trust: Trust) -> bool:
    """Return whether new scores could unblock a version that is promoted or used to pass."""
    decision = judge(policy, version, trust)
    # A caveat in the record stays there after its cause is gone, until the version is scored again.
    if not (decision.block_reason or any(each.code in RECORDED for each in decision.denied)):
        return False
    # Unverified, so that records from before the keys count too.
    record = version.record(Trust())
    held = bool(version.aliases or version.promotions(decision))
    if not isinstance(record, Record):
        if held:
            _warn_skipped(version, "has never been scored")
        return False
    if not (held or passed_before or _passes_on_its_own_data(version, policy, record)):
        return False
    if record.of:
        _warn_skipped(version, "was scored from feature files")
        return False
    # Scoring a version can run its code, so its files must be those that someone chose to score.
    digest = digest_if_there(version)
    if record.files and (record.files.location, record.files.digest) == (version.location, digest):
        return True
    _warn_skipped(version, "no longer has the files that were scored")
    return False


def _warn_skipped(version: Version, why: str) -> None:
    logger.warning("%s %s, so it is left alone. `evaluate` can score it.", version.uri, why)


def _passes_on_its_own_data(version: Version, policy: Policy, record: Record) -> bool:
    """Judge the record as if the policy still had its data: an earlier command may have run."""
    subgroups = {
        name: policy.data.subgroups[name].model_copy(
            update={"digest": each.digest, "sizes": tuple((value, 0) for value, _ in each.scores)}
        )
        for name, each in (record.subgroups or {}).items()
        if name in policy.data.subgroups
    }
    data = policy.data.model_copy(update={"fingerprint": record.data, "subgroups": subgroups})
    as_scored = policy.model_copy(
        update={
            "data": data,
            # An old record cannot meet these, which is one reason to score it again.
            "rule": policy.rule.model_copy(update={"deny": (), "max_tries": None}),
            "findings": {
                name: finding.model_copy(update={"labels": record.findings[name].labels})
                for name, finding in policy.findings.items()
                if name in record.findings
            },
        }
    )
    if record.training and not record.training.overlap:
        # An earlier `--rescore` may have lacked the list, which leaves a check on other data.
        record = record.model_copy(update={"training": None})
    return decide(as_scored, record, version.waivers(Trust())[0], location=version.location).passed
