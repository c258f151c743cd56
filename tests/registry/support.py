"""Ask the commands and the server for a verdict on one registry."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from candor_registry.gate.schema import facts
from candor_registry.workflows import evaluate as workflow
from candor_registry.workflows.gate import gate
from tests.faults.support import with_record


class Deployment:
    """One database, with a stock client and a guarded one. ``client`` is the one in use."""

    def __init__(self, stock, *, is_guarded):
        self.stock, self.is_guarded = stock, is_guarded
        self.guarded = MlflowClient(stock.tracking_uri, f"candor+{stock.tracking_uri}")
        self.client = self.guarded if is_guarded else stock

    def verdict(self, model, number):
        """Return the verdict of `gate`, which must be the server's too."""
        verdict = gate(f"models:/{model}/{number}").verdict
        accepted = is_accepted(self.guarded.set_registered_model_alias, model, "probe", str(number))
        if accepted:
            self.stock.delete_registered_model_alias(model, "probe")
        assert verdict == ("pass" if accepted else "blocked")
        return verdict

    def tags(self, model, prefix=facts.SCORES):
        stored = self.stock.get_registered_model(model).tags
        return {key: value for key, value in stored.items() if key.startswith(prefix)}


def is_accepted(write, *arguments):
    """Make the write, and return whether the guard let it through."""
    try:
        write(*arguments)
    except MlflowException as error:
        if "CANDOR gate: " not in error.message:
            raise
        return False
    return True


def listing(encoder, *, overlap, **settings):
    """Return a candidate with a list of training patients, of whom the data has one or none."""
    file = Path("overlap.txt" if overlap else "clean.txt")
    file.write_text("secret003\nsecret900\n" if overlap else "secret900\n")
    return {"encoder": str(encoder), "training_patients": file.name, **settings}


def with_edited_config(encoder):
    """Return a copy of the folder whose files have another digest, but the same weights."""
    folder = Path(shutil.copytree(encoder, f"{encoder.name}-edited", dirs_exist_ok=True))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "note": "edited"}))
    return folder.absolute()


@contextmanager
def scoring_at_chance():
    """Score as on a machine whose driver spoils the vectors."""
    score, chance = (
        workflow.score_source,
        dict.fromkeys(("score", "positive_rate", "negative_rate"), 0.5),
    )

    def spoilt(*arguments):
        scored = score(*arguments)
        findings = {n: f.model_copy(update=chance) for n, f in scored.record.findings.items()}
        return with_record(scored, findings=findings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workflow, "score_source", spoilt)
        yield
