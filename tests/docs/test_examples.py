"""The examples run as written. Tiny encoders stand in for the Hub's, and the study for the data."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import click
import pytest
from torchvision.transforms import ToTensor

from candor_registry.cli.main import cli as program
from candor_registry.cli.main import run
from candor_registry.errors import EXIT_BLOCKED, EXIT_PASSED
from tests import samples
from tests.docs.blocks import (
    PAGES,
    TUTORIALS,
    commands_in,
    flags_in,
    is_synopsis,
    mentions,
    shown_output,
    steps,
    tutorial_steps,
)
from tests.shared_data import ROOT

pytestmark = pytest.mark.xdist_group("docs")

MODEL = "chest-encoder"
HUB_NAMES = ["timm/resnet18.a1_in1k", "facebook/dinov2-small"]
# Only parsed: they wait, or have slow tests of their own.
NOT_RUN = {"server", "demo", "ray"}
VERDICTS = re.compile(r"^(?:PASS|BLOCKED|Verdict:|Promoted:) .*\S|^\S+  \[blocked]", re.M)


def commands(page):
    return [step for step in steps(page) if isinstance(step, list)]


def runnable(page):
    return [
        step
        for step in steps(page)
        if isinstance(step, str) or not (is_synopsis(step) or NOT_RUN & set(step))
    ]


def values_of(*flags):
    """What any page gives these flags."""
    words = [word for page in PAGES for each in runnable(page) for word in each]
    return sorted({words[place + 1] for place, word in enumerate(words) if word in flags} - {"all"})


def command_of(arguments):
    command, arguments = program, list(arguments)
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        assert arguments[0] in command.commands, f"There is no command {arguments[0]}."
        command = command.commands[arguments.pop(0)]
    return command, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_flags_exist(page):
    for each in [*commands(page), *mentions(page)]:
        command, arguments = command_of(each)
        real = {"--help", *(flag for one in command.params for flag in one.opts)}
        if command.name != "server":  # it passes the rest on to MLflow
            assert set(flags_in(" ".join(arguments))) <= real, each
    for each in commands(page):
        if not is_synopsis(each) and not {"--help", "--version"} & set(each):
            command, arguments = command_of(each)
            command.make_context(command.name, arguments, **program.context_settings)


@pytest.fixture(scope="module")
def hub(encoders):
    """The folder that stands in for each of the Hub's encoders."""
    folders = dict(zip(HUB_NAMES, (encoders.sharp, encoders.keen), strict=True))

    def fetch(repository, revision, *, code=False):
        folder = folders[repository]
        return folder, sorted(file.name for file in folder.iterdir())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("candor_registry.encoders.hub.fetch", fetch)
        patch.setattr("candor_registry.encoders.hub.check_access", lambda *_: None)
        yield folders


@pytest.fixture(scope="module")
def project(tmp_path_factory, hub, encoders, empty_database):
    """What the pages take for granted: labels, a config, result files and three versions."""
    folder = tmp_path_factory.mktemp("project")
    study = samples.Study(folder)
    shutil.copy(folder / study.table.path[0], folder / "images/0001.png")
    findings = {"Hernia", "Edema", "Pneumothorax", *values_of("--finding", "--only")}
    columns = dict.fromkeys(sorted(findings), study.table.Red)
    study.save(study.table[["path", "patient_id"]].assign(view="PA", **columns))
    study.configure(model=MODEL, findings=["Hernia", "Edema"], candidates=HUB_NAMES[:1])
    shutil.copy(empty_database, folder / "mlflow.db")
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        patch.setenv("CANDOR_CACHE_DIR", str(folder / "cache"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        patch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{folder}/mlflow.db")
        for arguments, code in [
            ([str(encoders.blind), "--json", "a.json"], EXIT_BLOCKED),
            ([*HUB_NAMES, "--promote", "champion", "--json", "b.json"], EXIT_PASSED),
        ]:
            assert run(["evaluate", *arguments]) == code
    return study


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if runnable(page) and page not in TUTORIALS],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, project, hub, encoders, empty_database, cli, tmp_path, monkeypatch):
    shown = shown_output(page)
    for name in HUB_NAMES:
        if f"BLOCKED {name}" in shown or f"{name}  [blocked]" in shown:
            monkeypatch.setitem(hub, name, encoders.blind)
    shutil.copytree(project.folder, tmp_path, dirs_exist_ok=True)
    for labels in map(Path, values_of("--labels", "init")):
        if not labels.exists():
            shutil.copytree("images", labels.parent / "images", dirs_exist_ok=True)
            shutil.copy("labels.csv", labels)
    first = runnable(page)[0]
    if isinstance(first, list) and {"--labels", "init"} & set(first):  # it starts from nothing
        Path("candor.yaml").unlink()
        shutil.copy(empty_database, "mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    given = {"table": project.table, "module": samples.tiny_timm(1), "transform": ToTensor()}

    printed = ""
    for step in runnable(page):
        if isinstance(step, str):
            exec(compile(step, page.name, "exec"), given)
        else:
            # Every example is a step that succeeds, even where one of its candidates is blocked.
            printed += cli(*step, expect=EXIT_PASSED).out

    assert set(VERDICTS.findall(shown)) <= set(VERDICTS.findall(printed))


@pytest.mark.slow
def test_the_tutorials_run_one_after_the_other(hub, encoders, empty_database, cli, monkeypatch):
    study = samples.Study(Path.cwd())
    rare, common = study.table.Red, study.table.Blue
    findings = {"Emphysema": rare, "Hernia": rare, "Effusion": common}
    study.save(study.table[["path", "patient_id"]].assign(view="PA", **findings))
    Path("candor.yaml").unlink()
    shutil.copy(empty_database, "mlflow.db")
    # MLflow keeps a store for each address, so a relative one would lead to another test's file.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow.db")
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    # The tutorial calls `set_tracking_uri`, which would hold for every later test of this process.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    resnet, checked = HUB_NAMES[0], []

    for kind, text, shown in (step for page in TUTORIALS for step in tutorial_steps(page)):
        if kind == "yaml":
            Path("candor.yaml").write_text(text)
        elif kind == "python":
            exec(compile(text, "tutorial", "exec"), {})
        elif not NOT_RUN & set(text.split()):
            (arguments,) = commands_in(text)
            # The real ResNet is blocked until its images are padded.
            monkeypatch.setitem(
                hub, resnet, encoders.sharp if "pad" in arguments else encoders.blind
            )
            code = (
                EXIT_BLOCKED
                if f"BLOCKED {resnet}" in shown and "PASS" not in shown
                else EXIT_PASSED
            )
            printed = cli(*arguments, expect=code).out
            checked += VERDICTS.findall(shown)
            assert set(VERDICTS.findall(shown)) <= set(VERDICTS.findall(printed)), arguments

    assert any(line.startswith("Promoted:") for line in checked)


def test_the_examples_are_found():
    found = [step for page in PAGES for step in runnable(page)]

    assert {"evaluate", "diagnose", "register"} <= {s[0] for s in found if isinstance(s, list)}
    assert any(isinstance(step, str) for step in found)
    assert VERDICTS.search(shown_output(ROOT / "README.md"))
