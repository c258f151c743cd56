"""Write a sample of every stored format, with whichever release is on the path.

    python tests/formats/freeze.py FOLDER

Copy those of a new format to samples/. A sample that is there already never changes.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from inputs import write_data, write_encoder
from portable import ARTIFACTS, local_path, register_relative_store

from candor_registry.cli.main import cli, run
from candor_registry.gate.schema.policy import Rule

CONFIG = """\
schema: 1
model: chest
data:
  labels: labels.csv
  path: path
  patient: patient_id
  site: [view]
  uncertain: ignore
  blank: negative
  frame: 1
  bits: 12
findings:
  Red: {gate: true, max_score: 0.45}
  Hidden (faint): {column: Hidden, values: [1], gate: true}
candidates:
  - {encoder: ./first, name: First, pooling: mean, resize: full}
gate:
  rare_below: 0.2
  confidence: 0.9
  min_patients: 4
"""


def command(*arguments):
    assert run(arguments) in (0, 1), arguments


def open_registry():
    """Its artifacts have addresses that name no folder of the machine."""
    from mlflow import MlflowClient

    register_relative_store()
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path.cwd()}/mlflow.db"
    client = MlflowClient()
    os.environ["MLFLOW_EXPERIMENT_ID"] = client.create_experiment("samples", ARTIFACTS)
    return client


def keep_tags(client, model, file):
    stored = {
        "model": model,
        "model_tags": client.get_registered_model(model).tags,
        "location": client.get_model_version_download_uri(model, "1"),
        "version_tags": client.get_model_version(model, "1").tags,
    }
    file.write_text(json.dumps(stored, indent=2, sort_keys=True) + "\n")


def score_and_waive(model, *options):
    command("evaluate", "--model", model, *options)
    # The last day there is, so that the sample does not expire.
    waiver = ("--finding", "Hidden (faint)", "--reason", "Prüfung läuft", "--until", "9999-12-31")
    command("waive", f"models:/{model}/1", *waiver)


def freeze_without_servers(out):
    """What would otherwise need the Hub and a guarded server."""
    from candor_registry.encoders.package import write_package
    from candor_registry.encoders.settings import EncoderSettings
    from candor_registry.encoders.source import EncoderSource
    from candor_registry.gate.schema.server_status import status_message
    from candor_registry.gate.signing.keys import load_public_keys
    from candor_registry.gate.signing.trust import Trust

    settings = EncoderSettings(image_size=8, mean=[0.25], timm_args={"init_values": 1e-5})
    source = EncoderSource("owner/name", "c0ffee00" * 5, True, out, (), "timm", settings, "mit")
    write_package(source, out / "hub_encoder")
    trust = Trust(load_public_keys(str(out / "candor.pub"), "keys"), ("chest*",))
    (out / "status.txt").write_text(status_message(trust))


def freeze_negative(client, out):
    """A policy whose only key of format 3 is a finding's `negative`."""
    config = CONFIG.replace("values: [1]", "values: [1], negative: [0]")
    Path("candor.yaml").write_text(f"{config}  max_left_out: null\n")
    command("register", "--model", "negative")
    tags = client.get_registered_model("negative").tags
    (out / "negative_policy.json").write_text(tags["candor.policy"] + "\n")


def freeze(out):
    write_data(Path())
    for name in ("first", "second"):
        write_encoder(Path(name), name)
    for folder in (Path(), out):
        (folder / "candor.yaml").write_text(CONFIG)
    client = open_registry()
    time.sleep(3)  # younger images are not listed in the cache

    score_and_waive("chest", "--json", str(out / "result.json"))
    keep_tags(client, "chest", out / "unsigned.json")
    shutil.copytree("cache", out / "cache")
    version = client.get_model_version("chest", "1")
    files = local_path(client.get_model_version_download_uri("chest", "1"))
    shutil.copytree(files, out / "model", ignore=shutil.ignore_patterns("weights"))
    logged = Path("store/artifacts", version.run_id, "artifacts/candor")
    shutil.copy(logged / "data_checks.json", out)

    for role in ("admin", "score"):
        command("keygen", "--out", role, "--role", role)
    keys = [Path(role, "candor.pub").read_text() for role in ("admin", "score")]
    (out / "candor.pub").write_text("".join(keys))
    os.environ["CANDOR_SIGNING_KEY"] = "admin/candor.key"
    score_and_waive("signed")
    os.environ["CANDOR_SIGNING_KEY"] = "score/candor.key"
    command("evaluate", "--model", "signed")
    keep_tags(client, "signed", out / "signed.json")

    os.environ["CANDOR_SIGNING_KEY"] = "admin/candor.key"
    aliases = [f"trial-of-a-long-name-{number:03}" for number in range(200)]
    Path("candor.yaml").write_text(f"{CONFIG}  free_aliases: {aliases}\n")
    command("register", "--model", "signed")
    keep_tags(client, "signed", out / "in_parts.json")

    if "compare" in cli.commands:
        shutil.copytree(logged / "pairing", out / "pairing")
        Path("candor.yaml").write_text(f"{CONFIG}  max_positive_rate: 0.01\n  free_aliases: []\n")
        command("register", "--model", "signed")
        keep_tags(client, "signed", out / "positive_rate.json")
        second = "candidates:\n  - {encoder: ./second, pooling: mean}"
        Path("candor.yaml").write_text(CONFIG.replace("candidates:", second))
        command("diagnose", "first", "--model", "chest", "--json", str(out / "diagnosis.json"))
        command("evaluate", "--dry-run", "--model", "chest", "--json", "paired.json")
        command("compare", "paired.json", "--json", str(out / "comparison.json"))
        shutil.copy("paired.json", out)

    if "max_tries" in Rule.model_fields:
        del os.environ["CANDOR_SIGNING_KEY"]
        limits = "  max_left_out: 0.25\n  max_tries: 20\n  deny: [waived]\n"
        Path("candor.yaml").write_text(CONFIG + limits)
        command("register", "--model", "chest")
        keep_tags(client, "chest", out / "limits.json")
        freeze_negative(client, out)
        freeze_facts(client, out)
        freeze_subgroups(client, out)


def freeze_facts(client, out):
    """A signed model with scores, a try and a training check among its facts."""
    os.environ["CANDOR_SIGNING_KEY"] = "admin/candor.key"
    patient = Path("labels.csv").read_text().splitlines()[1].split(",")[1]
    Path("train.txt").write_text(f"{patient}9999\n")
    Path("candor.yaml").write_text(CONFIG.replace("name: First", "training_patients: train.txt"))
    score_and_waive("facts")
    keep_tags(client, "facts", out / "facts.json")
    shutil.copy("admin/candor.pub", out / "facts.pub")


def freeze_subgroups(client, out):
    """A model that gates subgroups and limits regressions, with its run's evaluation context."""
    del os.environ["CANDOR_SIGNING_KEY"]
    config = CONFIG.replace("  frame:", "  subgroups: [view]\n  frame:")
    Path("candor.yaml").write_text(f"{config}  subgroups: all_supported\n  max_regression: 0.05\n")
    score_and_waive("subgroups")
    waiver = ("--subgroup", "view=AP", "--reason", "agreed", "--until", "9999-12-31")
    command("waive", "models:/subgroups/1", *waiver)
    keep_tags(client, "subgroups", out / "subgroups.json")
    run_id = client.get_model_version("subgroups", "1").run_id
    shutil.copytree(Path("store/artifacts", run_id, "artifacts/candor/context"), out / "context")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(CANDOR_CACHE_DIR="cache", MLFLOW_DISABLE_TELEMETRY="true")
        os.environ["GITHUB_ACTOR"] = "release-board"  # in place of the login, which waivers name
        freeze(target)
        freeze_without_servers(target)
