"""A small team's project, which any release can build through its commands.

The surface is read from it, so add to it when a release adds a feature, and take nothing away.
"""

import json
import shlex
from pathlib import Path

from tests.formats import inputs
from tests.formats.portable import ARTIFACTS, register_relative_store

MODEL, COPY = "chest", "chest-prod"
# Each name seeds an encoder's weights. Only the first is under Red's limit.
ENCODERS = ("first", "seventh", "sixth", "eighth")
FINDINGS = ("Red", "Hidden (faint)")
CONFIG = f"""\
model: {MODEL}
data: {{labels: labels.csv, patient: patient_id, site: view}}
findings:
  Red: {{gate: true, max_score: 0.25}}
  Hidden (faint): {{column: Hidden, gate: false}}
candidates:
  - {{encoder: ./first, name: First, pooling: mean}}
  - {{encoder: ./seventh, pooling: mean, resize: full}}
  - {{encoder: ./sixth, pooling: mean}}
  - {{encoder: ./eighth, pooling: mean}}
gate: {{min_patients: 4}}
"""
DATABASE = "mlflow.db"
TRUSTED_KEYS = "trusted.pub"

# Each with the role of the key that signs for it. The waivers last until the last day there is.
_HISTORY = [
    ("admin", "register"),
    ("score", "evaluate --promote champion --json results/evaluate.json"),
    ("admin", f"waive models:/{MODEL}/3 --finding Red --reason 'Prüfung läuft' --until 9999-12-31"),
    ("admin", f"waive models:/{MODEL}/4 --all --reason Rollback --until 9999-12-31"),
    ("score", f"promote models:/{MODEL}/3 --alias fallback"),
    ("admin", f"register --model {COPY} --from {MODEL} --admit passing"),
    ("score", f"promote models:/{MODEL}@champion --to {COPY} --alias champion"),
    ("score", "diagnose first --only Red --json results/diagnose.json"),
]
# With their exit codes. Their JSON is the same on every machine.
QUESTIONS = {
    f"gate models:/{MODEL}@champion": 0,
    f"gate models:/{MODEL}/2": 1,
    f"gate models:/{MODEL}@fallback": 0,
    f"gate models:/{COPY}@champion": 0,
    f"gate models:/{MODEL}/4": 0,
    f"gate models:/{MODEL}/5": 2,
    "audit": 0,
    f"promote models:/{MODEL}/2 --alias champion": 1,
    f"promote models:/{MODEL}/1 --to {COPY} --alias champion": 0,
    "evaluate --require-policy --promote champion": 0,
    "evaluate --dry-run": 1,
    f"compare --model {MODEL}": 0,
    "compare results/evaluate.json": 0,
    "compare results/diagnose.json": 0,
    "validate": 0,
}


def write_inputs():
    """Write the images, labels, encoders and config into the working folder."""
    inputs.write_data(Path())
    for name in ENCODERS:
        inputs.write_encoder(Path(name), name)
    Path("first/README.md").write_bytes(b"---\nlicense: mit\n---\n")
    Path("candor.yaml").write_text(CONFIG)


def connect(monkeypatch):
    """Use the working folder's cache and guarded registry, with a new key that signs records."""
    register_relative_store()
    add_key("score")
    database = f"sqlite:///{Path(DATABASE).absolute()}"
    for name, value in {
        "MLFLOW_TRACKING_URI": database,
        "MLFLOW_REGISTRY_URI": f"candor+{database}",
        "CANDOR_CACHE_DIR": "cache",
        "CANDOR_TRUSTED_KEYS": TRUSTED_KEYS,
        "CANDOR_SIGNING_KEY": "score/candor.key",
    }.items():
        monkeypatch.setenv(name, value)


def add_key(role):
    assert run(f"keygen --out {role} --role {role}") == 0
    with Path(TRUSTED_KEYS).open("ab") as keys:
        keys.write(Path(role, "candor.pub").read_bytes())


def build(monkeypatch):
    """Build the project in the working folder.

    Version 1 is the champion and has a copy, 2 is blocked, and 3 and 4 pass by waivers.
    """
    from mlflow import MlflowClient

    write_inputs()
    Path("results").mkdir()
    add_key("admin")
    connect(monkeypatch)
    MlflowClient().create_experiment(f"candor-{MODEL}", ARTIFACTS)
    for role, command in _HISTORY:
        monkeypatch.setenv("CANDOR_SIGNING_KEY", f"{role}/candor.key")
        assert run(command) == 0, command


def run(command):
    """Run a command line, and return its exit code."""
    from candor_registry.cli import main

    return main.run(shlex.split(command))


def ask(command):
    """Run a command line, and return its exit code and its JSON."""
    Path("answer.json").unlink(missing_ok=True)
    code = run(f"{command} --json answer.json")
    return {"exit_code": code, "json": json.loads(Path("answer.json").read_bytes())}


def versions():
    """Return every version of both models, by its name and number."""
    from mlflow import MlflowClient

    return {f"{each.name}/{each.version}": each for each in MlflowClient().search_model_versions()}


def guard_verdicts():
    """Try to promote each version with MLflow's own client, and return which the store accepts."""
    from mlflow import MlflowClient, MlflowException

    verdicts = {}
    for name, version in versions().items():
        try:
            MlflowClient().set_registered_model_alias(version.name, "next", version.version)
            verdicts[name] = "accepted"
        except MlflowException as error:
            verdicts[name] = f"refused with {error.error_code}"
    return verdicts
