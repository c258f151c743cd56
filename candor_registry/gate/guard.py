"""Which registry writes are refused, and in what words. The MLflow plugin asks here."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.errors import CandorError, format_list, pluralise
from candor_registry.gate.decision import Decision
from candor_registry.gate.facts import StoredFact
from candor_registry.gate.messages import (
    REFUSAL_MARK,
    brief_cause,
    next_steps,
    reasons,
    waiver_advice,
)
from candor_registry.gate.regression import (
    find_regressions,
    regression_reasons,
    rollback_advice,
    waived_findings,
)
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.documents import SIGNATURE_FIELD
from candor_registry.gate.schema.policy import Rule
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge
from candor_registry.gate.tries import try_number

_REASONS_SHOWN = 3
_PROMPT_TAG = "mlflow.prompt.is_prompt"

T = TypeVar("T")


class ForbiddenWriteError(CandorError):
    """The guard refuses a write. The message is shown to whoever tried it.

    The web UI shows it for about four seconds, so there it gets the ``brief`` one.
    """

    def __init__(self, message: str, brief: str | None = None) -> None:
        super().__init__(REFUSAL_MARK + message)
        self.brief = REFUSAL_MARK + (brief or message)


def _read_earlier(read: Callable[[], T]) -> T | None:
    """Read what a write replaces: None if it is damaged, and a refusal if its format is newer."""
    try:
        return read()
    except NewerFormatError as error:
        raise ForbiddenWriteError(str(error)) from error
    except BadDocumentError:
        return None


def _check_not_hidden(model: StoredModel, stored: StoredModel | StoredVersion) -> None:
    """Refuse the mark of a prompt, which hides it from MLflow's searches and so from `audit`."""
    marks = (value for key, value in stored.tags.items() if key.strip().casefold() == _PROMPT_TAG)
    if model.has_policy and any(mark.casefold() != "false" for mark in marks):
        raise ForbiddenWriteError(f"{model.name} has a policy, so it cannot be marked as a prompt.")


def _check_try(before: StoredModel, after: StoredModel, key: str) -> None:
    """Refuse to give a try back, or to move it to an earlier place."""
    old, new = (try_number(each.tags.get(key)) or 0 for each in (before, after))
    if (key in before.tags and key not in after.tags) or new < old:
        raise ForbiddenWriteError(
            f"{key} counts a try, so it cannot be deleted or lowered. "
            "`candor-registry register` can raise gate.max_tries."
        )


class Guard:
    """The server's checks. Each ``check_`` method raises `ForbiddenWriteError` to refuse a write.

    Only a passing version is promoted, and only a later, trusted document replaces one.
    Tags are compared before and after the write, so it does not matter how the write was spelt,
    or which spellings the database takes to be the same.
    """

    def __init__(self, trust: Trust) -> None:
        self.trust = trust

    def _rule(self, model: StoredModel) -> Rule | None:
        """Return the rule, or None for a bad policy: then nothing is free or admitted unjudged."""
        try:
            policy = model.policy(self.trust)
        except BadDocumentError:
            return None
        return policy.rule if policy else Rule()

    def _require_pass(
        self, model: StoredModel, version: StoredVersion, number: str | None, refusal: str
    ) -> Decision:
        decision = judge(model, version, self.trust)
        if decision.passed:
            return decision
        why = reasons(decision)
        if len(why) > _REASONS_SHOWN:
            whole = [scope for scope in decision.blocking_results if scope.subgroup is None]
            more = len(why) - _REASONS_SHOWN
            why[_REASONS_SHOWN:] = [
                f"{more} more findings block it."
                if len(whole) == len(why) and more > 1
                else f"`candor-registry gate` gives {pluralise(more, 'more reason')}."
            ]
        steps = [*next_steps(decision, model.name, number), *waiver_advice(decision)]
        subject = f"Version {number} is blocked" if number else "It is blocked in that model"
        raise ForbiddenWriteError(
            " ".join([f"{refusal}.", *why, *decision.notes[:1], *steps]),
            f"{subject} ({brief_cause(decision)}).",
        )

    def check_promotion(
        self, model: StoredModel, version: StoredVersion, number: str, action: str
    ) -> None:
        """Refuse the ``action``, such as "move to Staging", unless the version passes."""
        if model.is_governed(self.trust):
            refusal = f"{model.name} version {number} cannot {action}"
            self._require_pass(model, version, number, refusal)

    def check_alias(
        self, model: StoredModel, version: StoredVersion, number: str, alias: str
    ) -> Decision | None:
        """Refuse the alias unless the version passes. Return the decision, if one was needed."""
        rule = self._rule(model)
        if (rule and rule.is_free(alias)) or not model.is_governed(self.trust):
            return None
        refusal = f"{model.name} version {number} cannot become @{alias}"
        return self._require_pass(model, version, number, refusal)

    def limits_regression(self, model: StoredModel) -> bool:
        """Return whether `check_succession` could refuse, so that the holder is worth reading."""
        rule = self._rule(model)
        return rule is not None and rule.max_regression is not None

    def check_succession(
        self,
        model: StoredModel,
        successor: tuple[StoredVersion, str],
        holder: tuple[StoredVersion, str],
        alias: str,
        *,
        is_former: bool = False,
    ) -> None:
        """Refuse a passing version that is too much worse than the holder. Each has its number."""
        own, held = (judge(model, version, self.trust) for version, _ in (successor, holder))
        if found := find_regressions(own.findings, waived_findings(own), held, alias):
            refusal = f"{model.name} version {successor[1]} cannot become @{alias}."
            advice = rollback_advice(found, held, f"models:/{model.name}/{successor[1]}")
            why = regression_reasons(found, held, holder[1], is_former=is_former)
            worse = format_list([each.finding for each in found], 2)
            brief = f"Version {successor[1]} is much worse than version {holder[1]} ({worse})."
            raise ForbiddenWriteError(" ".join([refusal, *why, *advice]), brief)

    def check_new_version(self, model: StoredModel, version: StoredVersion, *, copy: bool) -> None:
        """Refuse a copy that does not pass here, and any such version under `admit: passing`."""
        if not model.is_governed(self.trust):
            return
        _check_not_hidden(model, version)
        rule = self._rule(model)
        if copy or rule is None or rule.admit == "passing":
            refusal = f"{model.name} takes this version only if it passes there"
            self._require_pass(model, version, None, refusal)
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
        """Refuse any change to the policy or to a fact, except to a later one that is trusted."""
        _check_not_hidden(after, after)
        touched = {facts.main_tag(key) for key, _ in before.tags.items() ^ after.tags.items()}
        for key in sorted(touched):
            if tags.is_under(key, facts.TRY):
                _check_try(before, after, key)
            elif tags.is_under(key, tags.FACT):
                self._check_fact(before, after, key)
        self._check_policy(before, after)

    def _check_fact(self, before: StoredModel, after: StoredModel, key: str) -> None:
        """Refuse to lose a fact. Models without a policy are checked too, as their facts count."""
        old, new = (StoredFact(each.name, key, each.tags) for each in (before, after))
        previous = _read_earlier(lambda: old.open(Trust())) if key in before.tags else None
        if previous is None and before.tags.get(key) == after.tags.get(key):
            return  # a part of a long fact, which counts only once its main tag names it
        advice = "`candor-registry evaluate` writes facts" + (
            ", with a trusted key in CANDOR_SIGNING_KEY." if self.trust.keys else "."
        )
        if key not in after.tags:
            if previous:
                raise ForbiddenWriteError(f"The fact {key} cannot be deleted. {advice}")
            return
        try:
            # New parts leave the old fact as it is, whoever signed that.
            if previous and new.text == old.text:
                return
            fact = new.open(self.trust)
        except BadDocumentError as error:
            raise ForbiddenWriteError(f"{error} {advice}") from error
        # Anyone could have written an untrusted one, with any date.
        trusted = previous and _read_earlier(lambda: old.open(self.trust))
        if trusted and fact != trusted and facts.time_of(fact) <= facts.time_of(trusted):
            raise ForbiddenWriteError(f"Only a newer fact can replace {key}. {advice}")

    def _check_policy(self, before: StoredModel, after: StoredModel) -> None:
        # A policy in a newer format keeps every tag that could be a part of it.
        changed = before.tags.items() - after.tags.items()
        if any(tags.is_under(key, tags.POLICY) for key, _ in changed):
            _read_earlier(lambda: before.policy(Trust()))
        if _policy_state(before.tags) == _policy_state(after.tags):
            return
        advice = "Change a policy with `candor-registry register`."
        try:
            policy = after.policy(self.trust)
        except BadDocumentError as error:
            raise ForbiddenWriteError(f"{after.name} keeps its policy. {error} {advice}") from error
        if policy is None:
            raise ForbiddenWriteError(f"The policy of {after.name} cannot be deleted. {advice}")
        # Unverified: a policy from before the keys, or from a retired key, still sets the bar.
        previous = _read_earlier(lambda: before.policy(Trust()))
        if previous and policy.serial <= previous.serial:
            raise ForbiddenWriteError(
                f"{after.name} has policy {previous.serial}, and only a later one can replace it. "
                + advice
            )

    def check_version_tags(
        self, model: StoredModel, before: StoredVersion, after: StoredVersion
    ) -> None:
        """Refuse a record or waiver that is untrusted or for other files, and an older record."""
        if not model.is_governed(self.trust):
            return
        _check_not_hidden(model, after)
        if before.tags.get(tags.RECORD) != after.tags.get(tags.RECORD):
            self._check_record(before, after)
        for key, text in after.tags.items():
            if tags.is_under(key, tags.WAIVER) and before.tags.get(key) != text:
                self._check_waiver(before, after, key)

    def _check_waiver(self, before: StoredVersion, after: StoredVersion, key: str) -> None:
        advice = "Write a waiver with `candor-registry waive` and an admin key."
        _read_earlier(lambda: Waiver.parse(before.tags.get(key, "")))
        try:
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
        text = before.tags.get(tags.RECORD, "")
        previous = _read_earlier(lambda: Record.parse(text))
        if previous and self.trust.keys and SIGNATURE_FIELD not in json.loads(text):
            previous = None  # anyone could have written it, with any date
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


def _policy_state(model_tags: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Return a value that changes only with the tags that make up the policy in force."""
    text = None
    with suppress(BadDocumentError):
        text = tags.policy_text(model_tags)
    return model_tags.get(tags.POLICY), text
