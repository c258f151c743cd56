"""Someone with the keys, the stock client and plain HTTP."""

import uuid
from datetime import timedelta
from types import SimpleNamespace

import pytest
import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry.gate.schema import tags
from candor_registry.gate.schema.record import Files
from candor_registry.gate.signing.keys import PrivateKey
from candor_registry.gate.signing.trust import Signer
from tests.gate import builders

ADMIN, CI, STRANGER = (Signer(PrivateKey.generate(role)) for role in ("admin", "score", "admin"))
UNSIGNED = Signer()
FAILING = {"A": {"score": 0.61}}


def write_trusted_keys(file, *signers):
    file.write_text("".join(f"{signer.key.public.text()}\n" for signer in signers))
    return str(file)


def refused(match):
    return pytest.raises(MlflowException, match=f"CANDOR gate: .*{match}")


def new_location():
    return f"s3://bucket/{uuid.uuid4().hex}"


def record_text(location, findings=None, *, signer=CI, minute=0, **fields):
    scored_at = builders.NOON + timedelta(minutes=minute)
    files = Files(location=location, digest="d1")
    return signer.dump(builders.record(findings, files=files, scored_at=scored_at, **fields))


def waiver_text(location, finding="A", *, signer=ADMIN, **fields):
    files = Files(location=location, digest="d1")
    return signer.dump(builders.waiver(finding, files=files, **fields))


class Team:
    def __init__(self, address, registry=None, *, app=None):
        """``app`` is MLflow's Flask app, to send HTTP requests to without a server."""
        self.address, self.app = address, app
        self.client = MlflowClient(address, registry or address)

    def model(self, prefix="m", *, governed=True, **rule):
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        self.client.create_registered_model(name)
        if governed:
            self.set_policy(name, **rule)
        return name

    def set_policy(self, name, findings=None, *, signer=ADMIN, serial=1, **fields):
        policy = builders.policy(findings, **{"model": name, "serial": serial, **fields})
        for key, value in tags.policy_tags(signer.dump(policy), serial).items():
            self.client.set_registered_model_tag(name, key, value)

    def version(self, name, findings=None, *, scored=True, **fields):
        """Returns its number and its location."""
        location = new_location()
        record = {tags.RECORD: record_text(location, findings, **fields)} if scored else {}
        return str(self.client.create_model_version(name, location, tags=record).version), location

    def http(self, method, route, **body):
        path = f"/api/2.0/mlflow/{route}"
        if self.app is None:
            return requests.request(method, self.address + path, json=body, timeout=30)
        answer = self.app.test_client().open(path, method=method, json=body)
        return SimpleNamespace(status_code=answer.status_code, json=answer.get_json)

    def assert_unpromotable(self, name, number, match=""):
        """By alias, by stage and by copy, with the stock client and with plain HTTP."""
        target = self.model(governed=False)
        uri = f"models:/{name}/{number}"
        with refused(match):
            self.client.set_registered_model_alias(name, "champion", number)
        with refused(match):
            self.client.transition_model_version_stage(name, number, "Production")
        with refused(match):
            self.client.copy_model_version(uri, target)
        if self.app or self.address.startswith("http"):
            version = {"name": name, "version": f"0{number}"}
            for response in (
                self.http("POST", "registered-models/alias", alias="Prod", **version),
                self.http("POST", "model-versions/transition-stage", stage="staging", **version),
                self.http("POST", "model-versions/create", name=target, source=uri),
            ):
                assert response.status_code == 400
                assert response.json()["message"].startswith("CANDOR gate: ")
        stored = self.client.get_model_version(name, number)
        assert (list(stored.aliases), stored.current_stage) == ([], "None")
        assert self.client.search_model_versions(f"name = '{target}'") == []

    def assert_promotable(self, name, number):
        self.client.set_registered_model_alias(name, "champion", number)
        self.client.transition_model_version_stage(name, number, "Production")
        copy = self.client.copy_model_version(
            f"models:/{name}/{number}", self.model(governed=False)
        )
        stored = self.client.get_model_version(name, number)
        assert (list(stored.aliases), stored.current_stage) == (["champion"], "Production")
        assert int(copy.version) == 1
