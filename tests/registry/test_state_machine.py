"""After any sequence of commands, `gate`, `audit` and the server agree with the plain rules."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import date

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from candor_registry import Config, evaluate
from candor_registry._utils.progress import no_progress
from candor_registry.registry.client import open_registry
from candor_registry.workflows.audit import audit
from candor_registry.workflows.promote import promote
from candor_registry.workflows.register import RegisterOptions, register
from candor_registry.workflows.waive import waive
from tests.faults.support import Snapshot
from tests.registry.support import is_accepted, listing, scoring_at_chance, with_edited_config

MODELS = ("m", "prod")
WAIVER_TAGS = {"Red": "candor.waiver.Red", "all": "candor.waiver"}


@dataclass(eq=False)
class Version:
    model: str
    number: str | None
    encoder: tuple[str, str]
    """Its weights, and the form in which they were saved or run."""
    try_number: int
    is_good: bool = True
    has_overlap: bool = False
    waivers: dict = field(default_factory=dict)
    """By subject: the version that the waiver was issued on."""

    @property
    def uri(self):
        return f"models:/{self.model}/{self.number}"


class Rules:
    """The rules as the manual states them, with none of the product's code."""

    def __init__(self):
        self.versions, self.aliases = [], {}
        self.gates = {model: {} for model in MODELS}
        self.tried = {model: [] for model in MODELS}
        self.overlap, self.newest = {}, {}

    def is_waived(self, version, subject):
        issuer = version.waivers.get(subject)
        return issuer in self.versions and issuer.waivers.get(subject) is issuer

    def passes(self, version, model=None):
        gate, newest = self.gates[model or version.model], self.newest[version.encoder]
        if self.is_waived(version, "all"):
            return True
        if version.has_overlap or newest.has_overlap or self.overlap.get(version.encoder[0]):
            return False
        if version.try_number > gate.get("max_tries", 99):
            return False
        has_enough_patients = "min_patients" not in gate
        is_good = version.is_good and newest.is_good and has_enough_patients
        return is_good or self.is_waived(version, "Red")

    def score(self, model, encoder, version, is_good, overlap):
        """Return the version with its new scores. One without a number is not registered."""
        if encoder not in self.tried[model]:
            self.tried[model].append(encoder)
        if overlap is not None:
            self.overlap[encoder[0]] = overlap
        version = version or Version(model, None, encoder, self.tried[model].index(encoder) + 1)
        version.is_good, version.has_overlap = is_good, self.overlap.get(encoder[0], False)
        self.newest[encoder] = replace(version)
        return version


def config(model, gate, *candidates):
    data = {"labels": "labels.csv", "patient": "patient_id"}
    sections = {"data": data, "findings": ["Red", "Blue"], "gate": gate, "candidates": candidates}
    return Config.parse({"model": model, **sections})


any_version = st.integers(0, 11)
mostly_good = st.sampled_from([True, True, False])
seldom_a_list = st.sampled_from([None, None, None, True, False])
has_versions = precondition(lambda team: team.rules.versions)


class Team(RuleBasedStateMachine):
    """Does each thing to the registry and to the `Rules`."""

    def __init__(self, mlflow, forms, start):
        super().__init__()
        start.restore()
        self.mlflow, self.forms, self.rules = mlflow, forms, Rules()

    def pick(self, index):
        return self.rules.versions[index % len(self.rules.versions)]

    def score(self, model, encoder, entry, version, is_good, overlap):
        rules, gate = self.rules, self.rules.gates[model]
        if overlap is not None:
            entry = {**entry, **listing(entry["encoder"], overlap=overlap)}
        with nullcontext() if is_good else scoring_at_chance():
            (result,) = evaluate(config(model, gate, entry)).candidates
        version = rules.score(model, encoder, version, is_good, overlap)
        assert result.verdict == ("pass" if rules.passes(version) else "blocked"), result
        if version.number is None and (rules.passes(version) or "admit" not in gate):
            assert result.version is not None
            version.number = result.version
            rules.versions.append(version)
        assert result.version == version.number

    @initialize()
    def deploy_a_first_version(self):
        self.evaluate_a_folder("m", "sharp", "plain", True, None)
        self.copy(0)

    @rule(
        model=st.sampled_from(["m", "m", "prod"]),
        weights=st.sampled_from(["sharp", "sharp", "keen"]),
        form=st.sampled_from(["plain", "edited", "padded"]),
        is_good=mostly_good,
        overlap=seldom_a_list,
    )
    def evaluate_a_folder(self, model, weights, form, is_good, overlap):
        encoder = weights, form
        same = [v for v in self.rules.versions if (v.model, v.encoder) == (model, encoder)]
        self.score(
            model, encoder, self.forms[encoder], same[-1] if same else None, is_good, overlap
        )

    @has_versions
    @rule(index=any_version, is_good=st.booleans(), overlap=seldom_a_list)
    def evaluate_a_version(self, index, is_good, overlap):
        version = self.pick(index)
        self.score(
            version.model, version.encoder, {"encoder": version.uri}, version, is_good, overlap
        )

    @rule(
        model=st.sampled_from(MODELS),
        gate=st.sampled_from([{}, {"admit": "passing"}, {"max_tries": 2}, {"min_patients": 50}]),
    )
    def register(self, model, gate):
        # A key that is left out would keep its stored value.
        defaults = {"admit": "any", "max_tries": None, "min_patients": 5}
        register(config(model, defaults | gate), RegisterOptions(no_progress))
        self.rules.gates[model] = gate

    @has_versions
    @rule(index=any_version, subject=st.sampled_from(list(WAIVER_TAGS)))
    def waive(self, index, subject):
        version = self.pick(index)
        with open_registry() as registry:
            findings = [] if subject == "all" else [subject]
            waive(registry, registry.resolve(version.uri), findings, "agreed", date.max)
        version.waivers[subject] = version

    @precondition(lambda team: any(version.waivers for version in team.rules.versions))
    @rule(index=any_version)
    def withdraw(self, index):
        held = [(version, each) for version in self.rules.versions for each in version.waivers]
        version, subject = held[index % len(held)]
        tag = WAIVER_TAGS[subject]
        self.mlflow.client.delete_model_version_tag(version.model, version.number, tag)
        del version.waivers[subject]

    @has_versions
    @rule(index=any_version)
    def copy(self, index):
        rules, version, made = self.rules, self.pick(index), []
        (target,) = set(MODELS) - {version.model}
        accepted = is_accepted(
            lambda: made.append(self.mlflow.client.copy_model_version(version.uri, target))
        )
        passes = rules.passes(version) and rules.passes(version, target)
        assert accepted == (passes or not self.mlflow.is_guarded)
        for copy in made:
            changes = {"model": target, "number": str(copy.version), "waivers": {**version.waivers}}
            rules.versions.append(replace(version, **changes))

    @has_versions
    @rule(index=any_version)
    def delete(self, index):
        rules, version = self.rules, self.pick(index)
        self.mlflow.client.delete_model_version(version.model, version.number)
        rules.versions.remove(version)
        rules.aliases = {name: held for name, held in rules.aliases.items() if held is not version}

    @has_versions
    @rule(index=any_version, alias=st.sampled_from(["champion", "live"]), by_hand=st.booleans())
    def set_alias(self, index, alias, by_hand):
        version, client = self.pick(index), self.mlflow.client
        if by_hand:
            is_set = is_accepted(
                client.set_registered_model_alias, version.model, alias, version.number
            )
        else:
            is_set = promote(version.uri, alias).verdict == "pass"
        is_unguarded = by_hand and not self.mlflow.is_guarded
        assert is_set == (self.rules.passes(version) or is_unguarded)
        if is_set:
            self.rules.aliases[version.model, alias] = version

    @invariant()
    def all_agree(self):
        rules = self.rules
        expected = {each: "pass" if rules.passes(each) else "blocked" for each in rules.versions}
        assert {v.uri: self.mlflow.verdict(v.model, v.number) for v in expected} == {
            version.uri: verdict for version, verdict in expected.items()
        }
        latest = {v.model: v for v in rules.versions if "admit" in rules.gates[v.model]}
        audited = {(c.model, c.version): c.verdict for c in audit([]).result.candidates}
        promoted = (*rules.aliases.values(), *latest.values())
        assert audited == {(each.model, each.number): expected[each] for each in promoted}


def run_team(mlflow, encoders, *, sequences, steps):
    forms = {}
    for weights in ("sharp", "keen"):
        folder = getattr(encoders, weights)
        forms[weights, "plain"] = {"encoder": str(folder)}
        forms[weights, "edited"] = {"encoder": str(with_edited_config(folder))}
        forms[weights, "padded"] = {"encoder": str(folder), "resize": "pad"}
    for model in MODELS:
        register(config(model, {}), RegisterOptions(no_progress))
    start = Snapshot()
    limits = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # shrinking would repeat hundreds of evaluations
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(15)(lambda: Team(mlflow, forms, start)), settings=limits)


@pytest.mark.slow
def test_sequences_of_commands(mlflow, encoders):
    run_team(mlflow, encoders, sequences=int(os.environ.get("SEQUENCES", "3")), steps=20)
