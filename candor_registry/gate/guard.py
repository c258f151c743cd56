"""Which registry writes are refused, and in what words. The MLflow plugin asks here.

Each check compares the state before a write with the state after it. So it does not matter how
the write was spelt, or which spellings the database takes to be the same.
"""

import json
from collections.abc import Mapping
from contextlib import suppress

from candor_registry.errors import CandorError
from candor_registry.gate.decision import Decision
from candor_registry.gate.messages import REFUSAL_MARK, next_steps, reasons
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import (
    SIGNATURE_FIELD,
    BadDocumentError,
    NewerFormatError,
)
from candor_registry.gate.schema.policy import Rule
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, check_not_newer, judge

# The web UI shows a refusal in a small dialog.
_REASONS_SHOWN = 3
_PROMPT_TAG = "mlflow.prompt.is_prompt"


class ForbiddenWriteError(CandorError):
    def __init__(self, message: str) -> None:
        super().__init__(REFUSAL_MARK + message)


def _blocked(what: str, decision: Decision, model: str, number: str | None) -> ForbiddenWriteError:
    why = reasons(decision)
    if len(why) > _REASONS_SHOWN:
        why[_REASONS_SHOWN:] = [f"{len(why) - _REASONS_SHOWN} more findings block it."]
    steps = next_steps(decision, model, number)
    if decision.findings:
        steps.append("For an exception, use `candor-registry waive`.")
    return ForbiddenWriteError(" ".join([f"{what}.", *why, *decision.notes[:1], *steps]))


def _check_not_hidden(model: StoredModel, stored: StoredModel | StoredVersion) -> None:
    """MLflow's searches leave prompts out, so `audit` would not see it."""
    marks = (value for key, value in stored.tags.items() if key.strip().casefold() == _PROMPT_TAG)
    if model.has_policy and any(mark.casefold() != "false" for mark in marks):
        raise ForbiddenWriteError(f"{model.name} has a policy, so it cannot be marked as a prompt.")


class Guard:
    def __init__(self, trust: Trust) -> None:
        self.trust = trust

    def _rule(self, model: StoredModel) -> Rule | None:
        """None where the policy cannot be used: then nothing is free and nothing is admitted."""
        try:
            policy = model.policy(self.trust)
        except BadDocumentError:
            return None
        return policy.rule if policy else Rule()

    def check_promotion(
        self, model: StoredModel, version: StoredVersion, number: str, action: str
    ) -> None:
        if model.is_governed(self.trust):
            decision = judge(model, version, self.trust)
            if not decision.passed:
                what = f"{model.name} version {number} cannot {action}"
                raise _blocked(what, decision, model.name, number)

    def check_alias(
        self, model: StoredModel, version: StoredVersion, number: str, alias: str
    ) -> None:
        rule = self._rule(model)
        if not (rule and rule.is_free(alias)):
            self.check_promotion(model, version, number, f"become @{alias}")

    def check_new_version(self, model: StoredModel, version: StoredVersion, *, copy: bool) -> None:
        if not model.is_governed(self.trust):
            return
        _check_not_hidden(model, version)
        rule = self._rule(model)
        if copy or rule is None or rule.admit == "passing":
            decision = judge(model, version, self.trust)
            if not decision.passed:
                what = f"{model.name} takes this version only if it passes there"
                raise _blocked(what, decision, model.name, None)
        elif tags.RECORD in version.tags:
            self._open_record(version)

    def check_rename(self, name: str, new_name: str) -> None:
        self.check_removal(name, "renamed")
        if self.trust.protects(new_name):
            raise ForbiddenWriteError(
                f"{new_name} is a protected name, so no model can be renamed to it. "
                "Register it, and copy versions there with `candor-registry promote --to`."
            )

    def check_removal(self, name: str, action: str = "deleted") -> None:
        if self.trust.protects(name):
            raise ForbiddenWriteError(
                f"{name} is protected and cannot be {action}. "
                "Whoever runs the server can take it out of CANDOR_PROTECTED_MODELS."
            )

    def check_model_tags(self, before: StoredModel, after: StoredModel) -> None:
        _check_not_hidden(after, after)
        _check_newer_policy_is_kept(before, after)
        if _policy_state(before.tags) == _policy_state(after.tags):
            return
        advice = "Change a policy with `candor-registry register`."
        try:
            policy = after.policy(self.trust)
        except BadDocumentError as error:
            raise ForbiddenWriteError(f"{after.name} keeps its policy. {error} {advice}") from error
        if policy is None:
            raise ForbiddenWriteError(f"The policy of {after.name} cannot be deleted. {advice}")
        try:
            # Unverified: a policy from before the keys, or from a retired key, still sets the bar.
            previous = before.policy(Trust())
        except BadDocumentError:
            return
        if previous and policy.serial <= previous.serial:
            raise ForbiddenWriteError(
                f"{after.name} has policy {previous.serial}, and only a later one can replace it. "
                + advice
            )

    def check_version_tags(
        self, model: StoredModel, before: StoredVersion, after: StoredVersion
    ) -> None:
        if not model.is_governed(self.trust):
            return
        _check_not_hidden(model, after)
        if before.tags.get(tags.RECORD) != after.tags.get(tags.RECORD):
            self._check_record(before, after)
        for key, text in after.tags.items():
            if tags.is_under(key, tags.WAIVER) and before.tags.get(key) != text:
                advice = "Write a waiver with `candor-registry waive` and an admin key."
                try:
                    check_not_newer(Waiver, before.tags.get(key))
                    waiver = after.waiver(key, self.trust)
                except NewerFormatError as error:
                    raise ForbiddenWriteError(str(error)) from error
                except BadDocumentError as error:
                    raise ForbiddenWriteError(f"{error} {advice}") from error
                if waiver.files.location != after.location:
                    raise ForbiddenWriteError(f"The waiver is for other files. {advice}")

    def _open_record(self, version: StoredVersion) -> Record:
        advice = "Write a record with `candor-registry evaluate`" + (
            ", with a trusted key in CANDOR_SIGNING_KEY." if self.trust.keys else "."
        )
        try:
            record = self.trust.open(Record, version.tags[tags.RECORD])
        except BadDocumentError as error:
            raise ForbiddenWriteError(f"{error} {advice}") from error
        if not record.is_for(version.location):
            raise ForbiddenWriteError(
                f"The record is for other files than this version's. {advice}"
            )
        return record

    def _check_record(self, before: StoredVersion, after: StoredVersion) -> None:
        previous = self._record_to_beat(before)
        if tags.RECORD not in after.tags:
            if previous and self.trust.keys:
                raise ForbiddenWriteError(
                    "A signed record cannot be deleted. Score the version again."
                )
            return
        record = self._open_record(after)
        if previous and record != previous and record.scored_at <= previous.scored_at:
            raise ForbiddenWriteError(
                "Only a newer record can replace this version's. "
                "Write one with `candor-registry evaluate`."
            )
        if previous and previous.training and previous.training.overlap and not record.training:
            raise ForbiddenWriteError(
                "This version's record has an overlap with training patients, which the new one "
                "leaves out. Score it again with `candor-registry evaluate`."
            )

    def _record_to_beat(self, version: StoredVersion) -> Record | None:
        text = version.tags.get(tags.RECORD, "")
        try:
            record = Record.parse(text)
        except NewerFormatError as error:
            raise ForbiddenWriteError(str(error)) from error
        except BadDocumentError:
            return None
        return record if SIGNATURE_FIELD in json.loads(text) or not self.trust.keys else None


def _check_newer_policy_is_kept(before: StoredModel, after: StoredModel) -> None:
    """With every tag that could be a part of it, since this release cannot tell which are."""
    changed = before.tags.items() - after.tags.items()
    try:
        if any(tags.is_under(key, tags.POLICY) for key, _ in changed):
            before.policy(Trust())
    except NewerFormatError as error:
        raise ForbiddenWriteError(str(error)) from error
    except BadDocumentError:
        pass


def _policy_state(model_tags: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Unchanged by a write to any tag that is not part of the policy in force."""
    text = None
    with suppress(BadDocumentError):
        text = tags.policy_text(model_tags)
    return model_tags.get(tags.POLICY), text
