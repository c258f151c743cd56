"""Each reader with good inputs, and what must hold whatever it is given.

A reader may refuse its input with a `CandorError`. Any other exception is a fault.
"""

import gzip
import io
import json
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from rich.console import Console

from candor_registry import Config
from candor_registry.comparison.ranking import compare
from candor_registry.comparison.result_files import read_result_files
from candor_registry.data.dataset import load_dataset
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.stored_decoding import read_decoding
from candor_registry.data.labels.parsing import read_labels
from candor_registry.data.labels.regions import read_regions
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.tables.table import read_table
from candor_registry.embedding.precomputed import read_embeddings
from candor_registry.encoders.package import read_package
from candor_registry.errors import CandorError
from candor_registry.gate.guard import Guard
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.server_status import read_status, status_message
from candor_registry.gate.signing.keys import load_public_keys
from candor_registry.gate.signing.trust import Trust
from candor_registry.gate.stored import StoredModel, StoredVersion, judge
from candor_registry.metric.inputs import as_embeddings
from candor_registry.report.ci import github
from candor_registry.report.ci.junit import junit_text
from candor_registry.report.html.comparison import comparison_page
from candor_registry.report.html.evaluation import report_page
from candor_registry.report.terminal.comparison import print_comparison
from candor_registry.report.terminal.evaluation import print_result
from candor_registry.results import CandidateResult, Result, json_text, result_text
from tests.formats import inputs
from tests.formats.frozen import FIRST, SECOND, stored_tags
from tests.fuzz.mutations import in_archive, in_bytes, in_json, in_words, in_yaml

_JSON = (in_json, in_json, in_json, in_bytes)
_TEXT = (in_words, in_bytes)
_ARCHIVE = (in_archive, in_archive, in_archive, in_bytes)
_TABLE = pd.DataFrame(
    {
        "path": ["a.png", "b.png", "é.png"],
        "patient": [7, 8, 9],
        "Red": [1.0, None, 0.0],
        "findings": ["['a', 'b']", 'say "x"', "a|b"],
    }
)


@dataclass(frozen=True)
class Target:
    good: bytes
    mutations: tuple
    read: object

    def refuses(self, raw):
        try:
            self.read(raw)
        except CandorError as error:
            message = str(error)
        else:
            return False
        assert len(message) < 3000, "the message is too long to read"
        return True

    def mutated(self, rng):
        return rng.choice(self.mutations)(rng, self.good)


def _file(raw, name="input"):
    Path(name).write_bytes(raw)
    return Path(name)


def _written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def _tag(key, raw):
    """Through the decision, every report and the guard."""
    model, version = stored_tags(FIRST / "unsigned.json")
    changed = {key: raw.decode(errors="replace")}
    new_model = StoredModel(model.name, model.tags | changed)
    new_version = StoredVersion(version.location, version.tags | changed)
    decision = judge(new_model, new_version, Trust())
    result = Result(decision.verdict, [CandidateResult.of(decision, model.name, "1")])
    print_result(Console(file=io.StringIO()), result)
    for report in (result_text, report_page, junit_text, github.step_summary):
        report(result).encode()
    Guard(Trust()).check_version_tags(model, version, new_version)
    Guard(Trust()).check_alias(new_model, new_version, "1", "champion")


def _result(raw):
    comparison = compare(read_result_files([_file(raw), FIRST / "result.json"]))
    print_comparison(Console(file=io.StringIO()), comparison)
    json_text(comparison.to_dict()) + comparison_page(comparison)


def _package(name, read, raw):
    if not Path("weights").exists():
        inputs.write_encoder(Path("weights"))
    if b"true" not in raw:  # on_hub, which would ask the Hub
        read(_file(raw, name).parent)


def _config(raw):
    config = Config.load(_file(raw))
    json.dumps(config.model_dump(mode="json"), allow_nan=False, ensure_ascii=False).encode()
    for file in filter(None, (config.data.labels, config.data.images, config.data.boxes)):
        assert "\0" not in str(file)


def _labels(name, raw):
    table = read_table(_file(raw, name))
    "".join([*table.columns, *table.cells.to_numpy().ravel()]).encode(errors="surrogateescape")
    for source in (FindingSource(), FindingSource(values=["a"])):
        read_labels(table.cells.iloc[:, -1], source, DataSettings(blank="ignore"))


@cache
def _three_rows():
    Path("three.csv").write_text("Red\n1\n1\n0\n")
    return load_dataset(
        DataSettings(labels="three.csv"), {"Red": FindingSource()}, needs_images=False
    )


def _vectors(raw):
    as_embeddings(read_embeddings(_file(raw, "input.npy"), _three_rows()).vectors)


def _boxes(raw):
    files = [(ImageFile(name, Path(name), name),) for name in _TABLE.path]
    dataset = replace(_three_rows(), case_files=files, settings=DataSettings(boxes=_file(raw)))
    for region in read_regions(dataset)["Red"].values():
        region.draw((32, 32))


def _stored_targets():
    model, version = stored_tags(FIRST / "unsigned.json")
    texts = model.tags | version.tags
    keys = {"policy": tags.POLICY, "record": tags.RECORD}
    keys["waiver"] = tags.waiver_tag("Hidden (faint)")
    for name, key in keys.items():
        yield name, Target(texts[key].encode(), _JSON, partial(_tag, key))
    yield "result", Target((SECOND / "paired.json").read_bytes(), _JSON, _result)
    for name, read in (("encoder.json", read_package), ("decoding.json", read_decoding)):
        good = (FIRST / "model/data/encoder" / name).read_bytes()
        yield name, Target(good, _JSON, partial(_package, name, read))

    def status(raw):
        assert read_status(REFUSAL_MARK + raw.decode(errors="replace"))

    def public_keys(raw):
        return load_public_keys(str(_file(raw)), "KEYS")

    message = status_message(Trust(protected=("m*",))).removeprefix(REFUSAL_MARK)
    yield "status", Target(message.encode(), _JSON, status)
    yield "keys", Target((FIRST / "candor.pub").read_bytes(), _TEXT, public_keys)


def _input_targets():
    config = yaml.safe_load((FIRST / "candor.yaml").read_text())
    config["data"] |= {"images": "x", "patient": {"column": "a", "pattern": "b"}}
    config["data"] |= {"join": {"table": "t", "on": "a"}, "where": {"a": ["b"]}}
    config["candidates"][0] |= {"timm_args": {"a": 1}, "mean": [0.5], "released": 2023}
    config["candidates"][0]["training_patients"] = "t"
    yield "config", Target(json.dumps(config).encode(), (in_yaml, in_yaml, *_TEXT), _config)

    csv = _TABLE.to_csv(index=False).encode()
    lines = _TABLE.to_json(orient="records", lines=True).encode()
    typed = _TABLE.assign(day=date(2020, 1, 1), at=pd.Timestamp(0, tz="UTC"), many=[["a"]] * 3)
    parquet = _written(partial(typed.to_parquet, compression=None))
    for name, good, mutations in (
        ("csv", csv, _TEXT),
        ("tsv", _TABLE.to_csv(index=False, sep="\t").encode("utf-16"), _TEXT),
        ("gzip", gzip.compress(csv, mtime=0), (in_bytes,)),
        ("jsonl", lines, (*_TEXT, lambda rng, raw: raw + in_json(rng, raw.splitlines()[0]))),
        ("xlsx", _written(partial(_TABLE.to_excel, index=False)), _ARCHIVE),
        ("parquet", parquet, _TEXT),
    ):
        yield name, Target(good, mutations, partial(_labels, "input"))
    arrays = {"test_images": np.ones((3, 2, 2), "u1"), "test_labels": np.eye(3, 2, dtype="u1")}
    archive = _written(partial(np.savez, **arrays))
    yield "npz", Target(archive, _ARCHIVE, partial(_labels, "input.npz"))
    yield "npy", Target(_written(partial(np.save, arr=np.ones((3, 4), "f4"))), _TEXT, _vectors)
    boxes = b"path,finding,x,y,w,h\na.png,Red,1,2,10,8.5\nb,red,0,0,30,30\n"
    yield "boxes", Target(boxes, _TEXT, _boxes)


@cache
def targets():
    return dict([*_stored_targets(), *_input_targets()])
