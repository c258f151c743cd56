"""What earlier releases stored still means the same. Add samples; never change one."""

import hashlib
import json
import re
import shutil
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest

from candor_registry import Config, config, results
from candor_registry._utils import cache_files
from candor_registry._utils.digests import file_digest
from candor_registry.comparison.pairing import Pairing
from candor_registry.data.dataset import load_dataset
from candor_registry.data.images import stored_decoding
from candor_registry.data.images.pixels import Decoding
from candor_registry.data.sources.digest_cache import DigestCache, FileStamp, digest_cache_folder
from candor_registry.embedding.cache import prune, store
from candor_registry.encoders import hub, package
from candor_registry.encoders.source import find_encoder
from candor_registry.encoders.weights import saved_weights_digest
from candor_registry.evaluation_context import EvaluationContext
from candor_registry.gate.facts import facts_in
from candor_registry.gate.policy_diff import changes
from candor_registry.gate.relatives import fact_keys
from candor_registry.gate.schema import documents, facts, history, server_status, tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing import keys
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import judge
from candor_registry.registry.catalog import documents as catalog_documents
from candor_registry.registry.scratch import folder_digest
from candor_registry.registry.tracking import contexts
from candor_registry.registry.tracking.pairings import _artifact
from candor_registry.registry.versions.model_files import decoding_in, our_encoder_in
from candor_registry.workflows.policy_draft import complete_config, draft_policy
from tests.formats import inputs
from tests.formats.frozen import FIRST, SAMPLES, SECOND, assert_keeps, stored_tags
from tests.formats.portable import pin_timm_release
from tests.shared_data import ROOT

HIDDEN = "Hidden (faint)"
FINGERPRINT = "7168ee45191692980110b189d108bd07"
CACHE_KEY = "7c2240459b03c8d95d48c2c502e1c676"
SCORES = {"Red": 0.011958554266, HIDDEN: 0.452861863705}
(SHARD,) = FIRST.glob("cache/embeddings/*/*.npz")


def read(file):
    return json.loads(file.read_bytes())


def trust_of(folder):
    return Trust(keys.load_public_keys(str(folder / "candor.pub"), "KEYS"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The frozen config, beside the data and the encoder that it names."""
    folder = tmp_path_factory.mktemp("project")
    inputs.write_data(folder)
    inputs.write_encoder(folder / "first")
    return complete_config(Config.load(Path(shutil.copy(FIRST / "candor.yaml", folder))), None)


@pytest.fixture(scope="module")
def dataset(project, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CANDOR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return load_dataset(project.data, project.findings)


@pytest.fixture
def source(project, monkeypatch, tmp_path):
    pin_timm_release(monkeypatch, tmp_path / "site", "1.0.32")
    (candidate,) = project.candidates
    return find_encoder(candidate.encoder, candidate.settings)


@pytest.mark.parametrize("name", ["unsigned", "signed", "in_parts"])
def test_the_verdict_of_a_policy_a_record_and_a_waiver(name):
    model, version = stored_tags(FIRST / f"{name}.json")
    trust = Trust() if name == "unsigned" else trust_of(FIRST)
    unwaived = replace(version, tags={tags.RECORD: version.tags[tags.RECORD]})

    waived, blocked = judge(model, version, trust), judge(model, unwaived, trust)

    assert (waived.verdict, waived.notes, blocked.blocking) == ("pass", (), [HIDDEN])
    assert [(each.finding, each.reason, each.until) for each in waived.waivers] == [
        (HIDDEN, "Prüfung läuft", date.max)
    ]
    assert_keeps(
        {name: asdict(finding) for name, finding in blocked.findings.items()},
        read(FIRST / "result.json")["candidates"][0]["findings"],
    )
    assert len(blocked.policy.rule.free_aliases) == (200 if name == "in_parts" else 2)
    assert version.tags[tags.score_tag(HIDDEN)] == "0.4529"


def test_signatures_are_what_those_verdicts_rest_on():
    model, version = stored_tags(FIRST / "signed.json")
    trust = trust_of(FIRST)
    roles = {key.id: key.role for key in trust.keys}
    renamed = version.tags[tags.RECORD].replace('"First"', '"Other"')

    assert roles == {"c88610ddf1b5d93a": "admin", "2831f249d9b8bd01": "score"}
    assert "changed after" in replace(version, tags={tags.RECORD: renamed}).record(trust).reason
    assert "not trusted" in judge(model, version, trust_of(SECOND)).block_reason.reason
    assert "not signed" in judge(*stored_tags(FIRST / "unsigned.json"), trust).block_reason.reason


def test_what_was_read_is_written_again_with_nothing_lost():
    model, version = stored_tags(FIRST / "unsigned.json")
    record, waiver = (version.tags[key] for key in (tags.RECORD, tags.waiver_tag(HIDDEN)))

    assert Signer().dump(model.policy(Trust())) == model.tags[tags.POLICY]
    assert Signer().dump(Record.parse(record)) == record
    assert Signer().dump(Waiver.parse(waiver)) == waiver


def test_a_policy_in_format_2():
    model, version = stored_tags(SECOND / "positive_rate.json")

    decision = judge(model, version, trust_of(SECOND))

    assert decision.policy.max_positive_rate("Red") == 0.01
    assert {name: each.status for name, each in decision.findings.items()} == {
        "Red": "supported",
        HIDDEN: "failed",
    }


def test_a_policy_in_format_3():
    decision = judge(*stored_tags(SAMPLES / "third/limits.json"), Trust())
    rule = decision.policy.rule

    assert (rule.max_left_out, rule.max_tries, rule.deny) == (0.25, 20, ("waived",))
    assert (decision.verdict, [each.code for each in decision.denied]) == ("blocked", ["waived"])


def test_subgroups_with_their_waiver_and_the_context_of_their_run():
    model, version = stored_tags(SAMPLES / "third/subgroups.json")
    decision = judge(model, version, Trust())
    in_views = decision.findings[HIDDEN].subgroups["view"]
    file = SAMPLES / "third" / contexts._artifact(decision.record).removeprefix("candor/")
    [cohort] = EvaluationContext.parse(file.read_text()).cohorts

    assert (decision.verdict, decision.policy.rule.max_regression) == ("pass", 0.05)
    assert {view: (each.positives, each.rule) for view, each in in_views.items()} == {
        "AP": (12, "all_supported"),
        "PA": (9, "all_supported"),
    }
    assert {(each.finding, each.subgroup, each.by) for each in decision.waivers} == {
        (HIDDEN, None, "release-board"),
        (None, "view=AP", "release-board"),
    }
    assert (cohort.cases, cohort.patients, cohort.sites) == (48, 46, 2)


def test_a_policy_with_negative_values():
    text = (SAMPLES / "third/negative_policy.json").read_text().strip()

    policy = Policy.parse(text)

    assert (json.loads(text)["schema"], policy.findings[HIDDEN].negative) == (3, ("0",))
    assert Signer().dump(policy) == text
    with pytest.raises(documents.BadDocumentError, match="has lost"):
        Policy.parse(text.replace('"negative":["0"],', ""))


def test_facts_are_found_under_their_keys(source):
    model, version = stored_tags(SAMPLES / "third/facts.json")
    trust = Trust(keys.load_public_keys(str(SAMPLES / "third/facts.pub"), "KEYS"))
    record, stored = version.record(trust), facts_in(model.name, model.tags)
    scores, training = (each.open(trust) for each in stored)

    assert record.weights_digest == saved_weights_digest(source)
    assert [each.key for each in stored] == fact_keys(record)
    assert (scores.findings, training.check) == (record.findings, record.training)
    assert model.tags[facts.try_tag(record.identity, record.data)] == "1"
    assert version.waiver(tags.waiver_tag(HIDDEN), trust).issued_on.uri == "models:/facts/1"
    assert judge(model, replace(version, facts=tuple(stored)), trust).passed


def test_the_config_and_the_data_give_the_stored_policy(project, dataset):
    stored = stored_tags(FIRST / "unsigned.json")[0].policy(Trust())
    draft = draft_policy(complete_config(project, stored), dataset, stored)

    assert dataset.fingerprint == FINGERPRINT
    assert (changes(stored, draft), draft.model_copy(update={"serial": 1})) == ([], stored)
    assert changes(stored, draft_policy(project, dataset, None)) == [
        "gate.max_left_out: not set -> 0.5"
    ]


def test_the_data_checks(dataset):
    frozen = read(FIRST / "data_checks.json")
    del frozen["great_expectations"]

    assert_keeps(dataset.checks, frozen)


def test_the_cache_alone_gives_the_stored_results(cli, project, source):
    shutil.copytree(FIRST / "cache", "cache")
    file = project.data.labels.with_name("candor.yaml")
    Path("unlogged.yaml").write_text(file.read_text().replace("model: chest\n", ""))
    for name in ("first", "images", "labels.csv"):
        Path(name).symlink_to(file.with_name(name))

    done = cli("evaluate", "--config", "unlogged.yaml", "--json", "-", expect=1)

    assert store.cache_key(source) == CACHE_KEY
    assert "all 48 embeddings are in the cache" in done.err
    frozen = read(FIRST / "result.json")
    frozen["candidates"][0].update(model=None, version=None, run_id=None)
    assert_keeps(done.json, frozen)
    # Pairing data from today can be paired with the frozen, and shows no difference.
    Path("now.json").write_text(done.out)
    (data,) = cli("compare", "now.json", SECOND / "paired.json", "--json", "-").json["data_sets"]
    contrast = data["ranking"][1]["against_baseline"][HIDDEN]
    assert (contrast["lower"], contrast["upper"]) == pytest.approx((0, 0), abs=1e-6)


def test_the_logged_model_gives_the_cached_vectors(project, dataset):
    import mlflow

    model = shutil.copytree(FIRST / "model", Path("model"))
    inputs.write_encoder(model / "data/encoder/weights")
    record = stored_tags(FIRST / "unsigned.json")[1].record(Trust())
    held = our_encoder_in(model)
    cached = dict(zip(*store.read_shard(SHARD), strict=True))

    assert folder_digest(model) == record.files.digest
    assert (held.revision, held.settings.changed()) == (record.revision, record.settings)
    assert decoding_in(model) == Decoding(frame=1, bits=12, first_release=True)
    assert project.data.decoding == Decoding(frame=1, bits=12)
    paths = pd.DataFrame({"path": [str(image.path) for image in dataset.images]})
    vectors = mlflow.pyfunc.load_model(str(model), suppress_warnings=True).predict(paths)
    np.testing.assert_allclose(vectors, [cached[each.digest] for each in dataset.images], atol=1e-4)


def test_a_decoding_with_a_window(tmp_path):
    decoding, model = Decoding(frame=2, window=(-175.0, 250.5)), SAMPLES / "window/model"
    stored_decoding.write_decoding(decoding, tmp_path)

    assert decoding_in(model) == decoding
    assert read(tmp_path / "decoding.json") == read(model / "data/encoder/decoding.json")


def test_a_logged_model_that_points_to_the_hub(monkeypatch):
    def fetch(repository, revision, code):
        inputs.write_encoder(Path(revision))
        return Path(revision), ["config.json", "model.safetensors"]

    monkeypatch.setattr(hub, "fetch", fetch)

    held = package.read_package(FIRST / "hub_encoder")

    assert (held.name, held.revision, held.licence) == ("owner/name", "c0ffee00" * 5, "mit")
    assert held.needs_hub
    assert held.settings.changed() == {
        "image_size": 8,
        "mean": [0.25],
        "timm_args": {"init_values": 1e-5},
    }


def test_result_files_with_and_without_pairing_data(cli):
    (data,) = cli("compare", FIRST / "result.json", "--json", "-").json["data_sets"]
    shutil.copy(SECOND / "paired.json", ".")

    assert [(each["scores"], each["verdict"]) for each in data["ranking"]] == [(SCORES, "blocked")]
    assert_keeps(
        cli("compare", "paired.json", "--json", "-").json, read(SECOND / "comparison.json")
    )


def test_a_runs_pairing_data():
    record = stored_tags(FIRST / "unsigned.json")[1].record(Trust())
    text = (SECOND / _artifact(record).removeprefix("candor/")).read_text()

    assert Pairing.parse(text).fields() == read(SECOND / "paired.json")["candidates"][1]["pairing"]


def test_a_diagnosis_is_a_result_with_the_fields_of_today(cli):
    from candor_registry.diagnostics.suite import Diagnosis

    (data,) = cli("compare", SECOND / "diagnosis.json", "--json", "-").json["data_sets"]
    frozen = read(SECOND / "diagnosis.json")["candidates"][0]["findings"]["Red"]["diagnosis"]

    assert [each["scores"] for each in data["ranking"]] == [SCORES]
    assert frozen["probe_auroc"]["value"] == 1
    for name, analysis in frozen.items():
        assert analysis.keys() <= get_type_hints(get_type_hints(Diagnosis)[name]).keys(), name


def test_the_caches_description_and_its_list_of_digests(dataset, source):
    shutil.copytree(FIRST / "cache", "cache")
    shutil.copytree(SECOND / "cache", "cache", dirs_exist_ok=True)

    assert {(item.what, item.revision, item.images) for item in prune.list_entries()} == {
        ("first (pooling: mean, resize: full)", source.revision, inputs.IMAGES),
        ("digests of image files", None, inputs.IMAGES),
    }
    assert store.EmbeddingCache(source).parameters == 456
    # A list is named after its folder of images, and a stamp holds for one copy of a file.
    (listed,) = digest_cache_folder().iterdir()
    paths, entries = cache_files.read_arrays(listed, "paths", "entries")
    listed.replace(DigestCache(Path())._file)
    known = DigestCache(Path())
    found = [known.get(FileStamp(*each)) for each in zip(paths, entries[:, 0], strict=True)]
    assert {(each.digest, each.pixel_digest) for each in found} == {
        (file_digest(image.path), "") for image in dataset.images
    }


@pytest.mark.parametrize("folder", [FIRST, SECOND], ids=["without a version", "with one"])
def test_a_servers_status(folder):
    found = server_status.read_status((folder / "status.txt").read_text())

    assert found.keys == {key.id: key.role for key in trust_of(folder).keys}
    assert (found.release, found.protected) == ("0.1.0", ["chest*"])


def test_a_pointer_leads_to_its_document():
    pointer = catalog_documents.Pointer.parse((SAMPLES / "catalog/pointer.txt").read_text().strip())
    digest = hashlib.sha256((SAMPLES / "first/signed.json").read_bytes()).hexdigest()

    assert (pointer.run_id, pointer.path) == (
        "0123456789abcdef" * 2,
        f"candor/documents/{digest}.json",
    )


def _sampled():
    """By format, the versions that the samples have."""

    def versions(pattern, find=lambda file: read(file)["schema"]):
        return {int(find(file)) for file in SAMPLES.glob(f"*/{pattern}")}

    def in_text(pattern):
        return lambda file: re.search(pattern, file.read_text())[1]

    files = [file for file in SAMPLES.glob("*/*.json") if "model_tags" in read(file)]
    held = [stored_tags(file) for file in files]
    decisions = [(tags.policy_text(model.tags), version.tags) for model, version in held]
    return {
        "Policy": {json.loads(policy)["schema"] for policy, _ in decisions},
        "Record": {json.loads(each[tags.RECORD])["schema"] for _, each in decisions},
        "Waiver": {json.loads(each[tags.waiver_tag(HIDDEN)])["schema"] for _, each in decisions},
        "Training check": {
            json.loads(fact.text)["schema"]
            for model, _ in held
            for fact in facts_in(model.name, model.tags, facts.TRAINING)
        },
        "History entry": {
            json.loads(each[history.ENTRY])["schema"]
            for file in SAMPLES.glob("*/entries.json")
            for each in read(file)["entries"]
        },
        "Pointer to a document": versions("pointer.txt", in_text(r"v(\d+) ")),
        "Evaluation context": versions("context/*.json"),
        "Pairing data": versions("pairing/*.json"),
        "Result": versions("result.json"),
        "Comparison": versions("comparison.json"),
        "Diagnosis": versions("diagnosis.json"),
        "Data checks": versions("data_checks.json"),
        "Config": versions("candor.yaml", in_text(r"schema: (\d+)")),
        "Keys": versions("candor.pub", in_text(r"key:(\d+):")),
        "Server status": {
            int(number)
            for file in SAMPLES.glob("*/status.txt")
            for number in re.findall(r'"schema": (\d+)', file.read_text())
        },
        "Encoder": versions("model/data/encoder/encoder.json"),
        "Decoding": versions("model/data/encoder/decoding.json"),
        "Cache shard": versions("cache/embeddings/*/*.npz", _version_of_arrays),
        "File digests": versions("cache/files/*.npz", _version_of_arrays),
        "Cache label": versions("cache/embeddings/*/about.json"),
    }


def _version_of_arrays(file):
    with np.load(file) as arrays:
        return arrays["schema"]


def test_every_version_of_every_format_has_a_sample_and_is_documented(dataset, source):
    written = store.EmbeddingCache(source)
    written.write(["image"], np.ones((1, 1), np.float32))
    newest = {
        "Policy": documents.POLICY_SCHEMA,
        "Record": max(Record.newest_schema, documents.SCHEMA),
        "Waiver": Waiver.newest_schema,
        "Training check": facts.TrainingFact.newest_schema,
        "History entry": history.Entry.newest_schema,
        "Pointer to a document": catalog_documents._SCHEMA,
        "Evaluation context": EvaluationContext.newest_schema,
        "Pairing data": Pairing.newest_schema,
        **dict.fromkeys(("Result", "Comparison", "Diagnosis"), results.SCHEMA),
        "Data checks": dataset.checks["schema"],
        "Config": config._SCHEMA,
        "Keys": int(keys._FORMAT),
        "Server status": server_status._SCHEMA,
        "Encoder": package._SCHEMA,
        "Decoding": stored_decoding._SCHEMA,
        **dict.fromkeys(("Cache shard", "File digests"), cache_files._SCHEMA),
        "Cache label": read(written.folder / store.ABOUT)["schema"],
    }
    every = {name: set(range(1, number + 1)) for name, number in newest.items()}
    rows = re.findall(
        r"^\| ([\w ]+) \| (\d[\d, ]*) \|", (ROOT / "docs/reference/formats.md").read_text(), re.M
    )

    assert _sampled() == every
    assert {name: set(map(int, listed.split(","))) for name, listed in rows} == every
