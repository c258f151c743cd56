"""Policies, records and waivers with every field that a test does not care about filled in."""

from datetime import UTC, date, datetime

from candor_registry.gate.schema.policy import Policy, Rule
from candor_registry.gate.schema.record import Files, Record
from candor_registry.gate.schema.waiver import Waiver

FILES = Files(location="s3://bucket/one", digest="d1")
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def policy(findings=None, *, model="m", serial=1, fingerprint="data1", values="FM", **rule):
    """Each attribute in the rule's ``subgroups`` has a subgroup for each of the ``values``."""
    attribute = {"digest": "g1", "sizes": [(value, 210) for value in values]}
    finding = {"gated_because": "rare", "labels": "l1", "positives": 20, "negatives": 400}
    return Policy(
        model=model,
        serial=serial,
        data={
            "fingerprint": fingerprint,
            "images": 420,
            "patients": 420,
            "sites": 1,
            "settings": {},
            "subgroups": dict.fromkeys(rule.get("subgroups", ()), attribute),
        },
        findings={name: finding | each for name, each in (findings or {"A": {}}).items()},
        rule=Rule(**{"max_left_out": None, **rule}),  # format 1, unless a test asks for more
    )


def record(findings=None, **fields):
    finding = {
        "labels": "l1",
        "score": 0.3,
        "se": 0.04,
        "positives": 20,
        "negatives": 400,
        "positive_patients": 20,
        "negative_patients": 400,
        "sites_left_out": 0,
        "positives_left_out": 0,
    }

    def filled(given):
        rates = dict.fromkeys(("positive_rate", "negative_rate"), (finding | given)["score"])
        return finding | rates | given

    defaults = {
        "encoder": "owner/name",
        "revision": "abc",
        "settings": {},
        "files": FILES,
        "data": "data1",
        "metric": 1,
        "scored_at": NOON,
        "findings": {name: filled(each) for name, each in (findings or {"A": {}}).items()},
    }
    return Record(**(defaults | fields))


def attribute(scores, findings=("A",), digest="g1"):
    """Give each subgroup its score, or a score with its number of positive patients."""

    def row(score, patients=10):
        return (score, 0.04, score, score, patients, 200, patients, 200, 0, 0, 200 + patients)

    rows = [
        (value, [row(*each) if isinstance(each, tuple) else row(each)] * len(findings))
        for value, each in scores.items()
    ]
    return {"digest": digest, "findings": findings, "scores": rows}


def waiver(finding="A", **fields):
    defaults = {"reason": "agreed", "until": date(2999, 1, 1), "files": FILES, "issued_at": NOON}
    return Waiver(finding=finding, **(defaults | fields))
