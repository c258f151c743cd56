"""Describe all that users can name or read, as lines of the form `subject: fact`.

A later release may add lines, except that it may not require more of an old subject.
"""

import dataclasses
import inspect
import tomllib
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, get_args, get_origin

import click
import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from tests.compatibility import project, storage
from tests.formats.portable import ARTIFACTS

_REQUIRES = "requires "


def describe(checkout):
    """Return the surface of the imported code. The working folder must hold the built project."""
    from candor_registry import Config
    from candor_registry.cli.main import cli

    parts = [
        _command("candor-registry", cli),
        _config_keys("config ", Config),
        _entry_points(checkout),
        _registry_names(),
        _evaluator_names(),
        _json_of_commands(),
        _python_names(),
    ]
    return {f"{subject}: {fact}" for part in parts for subject, fact in part}


def broken_promises(released, today):
    """Return the lines that are lost, and the new requirements of what was there already."""
    old_subjects = {line.partition(": ")[0] for line in released}
    # A JSON field that was null may have any value now.
    nulls = {line.partition(": ")[0] + ": null" for line in today}
    lost = [f"lost {line}" for line in released - today - nulls if f": {_REQUIRES}" not in line]
    stricter = [
        f"new {line}"
        for line in today - released
        if f": {_REQUIRES}" in line and line.partition(": ")[0] in old_subjects
    ]
    return sorted(lost + stricter)


def _command(name, command, parent=None):
    yield name, "is a command"
    context = click.Context(command, parent, **command.context_settings)
    yield from ((f"{name} {flag}", "shows the help") for flag in context.help_option_names)
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        # An argument is known to users by its place alone.
        names = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts
        if each.required:
            yield name, _REQUIRES + names[0]
        for flag in [*names, *each.secondary_opts]:
            subject = f"{name} {flag}"
            yield subject, "is a switch" if getattr(each, "is_flag", False) else "takes a value"
            if each.multiple or each.nargs == -1:
                yield subject, "repeats"
            if isinstance(each.default, str | int | float) and each.default:
                yield subject, f"defaults to {each.default!r}"
            for choice in getattr(each.type, "choices", ()):
                yield subject, f"accepts {choice!r}"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", subcommand, context)


def _config_keys(prefix, section):
    for name, field in section.model_fields.items():
        key = field.alias or name
        yield prefix + key, "is a key"
        if field.is_required():
            yield prefix.rstrip(". "), _REQUIRES + key
        if isinstance(field.default, str | int | float):
            yield prefix + key, f"defaults to {field.default!r}"
        yield from _config_values(prefix + key, field.annotation)


def _config_values(key, annotation):
    if get_origin(annotation) is Literal:
        yield from ((key, f"accepts {choice!r}") for choice in get_args(annotation))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield from _config_keys(f"{key}.", annotation)
    else:
        for inner in get_args(annotation):
            yield from _config_values(key, inner)


def _entry_points(checkout):
    declared = tomllib.loads((checkout / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for group, points in {
        "console_scripts": declared["scripts"],
        **declared["entry-points"],
    }.items():
        for name, target in points.items():
            if callable(resolve_name(target)):
                yield f"entry point {group}", f"{name} = {target}"
    yield from (("extra", name) for name in declared["optional-dependencies"])


def _registry_names():
    from mlflow import MlflowClient

    client = MlflowClient()
    for version in project.versions().values():
        run = client.get_run(version.run_id).data
        for subject, names in {
            "model tag": client.get_registered_model(version.name).tags,
            "version tag": version.tags,
            "run tag": run.tags,
            "run metric": run.metrics,
            "run param": run.params,
            "run file": [each.path for each in client.list_artifacts(version.run_id, "candor")],
        }.items():
            yield from ((subject, name) for name in names if not name.startswith("mlflow."))


def _evaluator_names():
    import mlflow

    vectors = np.random.default_rng(0).normal(size=(20, 3))
    table = pd.DataFrame({"vector": list(vectors), "A": np.arange(20) % 2, "who": range(20)})
    with mlflow.start_run(experiment_id=mlflow.create_experiment("evaluator", ARTIFACTS)):
        result = mlflow.models.evaluate(
            data=table,
            predictions="vector",
            model_type="encoder",
            evaluators="candor",
            evaluator_config={"findings": ["A"], "patient": "who", "site": [], "gate": {}},
        )
    yield from (("evaluator metric", name) for name in result.metrics)


def _json_of_commands():
    for name in ("evaluate", "diagnose"):
        yield from _json_fields(f"{name} JSON ", storage.read_json(Path(f"results/{name}.json")))
    # The costly ones add no field to what `build` has written.
    cheap = [each for each in project.QUESTIONS if not each.startswith("evaluate")]
    failing = [
        "evaluate absent.npy",
        "validate --labels absent.csv",
        "evaluate --config later.yaml",
    ]
    Path("later.yaml").write_text("schema: 99")
    for command in [*cheap, *failing, "doctor", "cache info"]:
        yield from _answer(command, project.ask(command))
    yield from _answer_without_a_registry()


def _answer_without_a_registry():
    Path("damaged.db").write_text("This is not a database.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{Path('damaged.db').absolute()}")
        yield from _answer("gate (on a damaged database)", project.ask("gate models:/chest/1"))


def _answer(command, answer):
    yield f"exit code of {command}", answer["exit_code"]
    yield from _json_fields(f"{command.split()[0]} JSON ", answer["json"])


def _json_fields(path, value):
    """Yield each field's path and type."""
    if isinstance(value, dict):
        for key, item in value.items():
            field = f"{path}.{'FINDING' if key in project.FINDINGS else key}"
            yield field, _json_type(item)
            yield from _json_fields(field, item)
    elif isinstance(value, list):
        for item in value:
            yield f"{path}[]", _json_type(item)
            yield from _json_fields(f"{path}[]", item)


def _json_type(value):
    names = {dict: "object", list: "list", str: "text", bool: "boolean", type(None): "null"}
    return names.get(type(value), "number")


def _python_names():
    import torch

    import candor_registry as api
    from candor_mlflow import encoder_model

    for name in api.__all__:
        yield from _definition(f"candor_registry.{name}", getattr(api, name))
    for name in ("EncoderModel", "_load_pyfunc"):  # MLflow calls the second by its name
        yield from _definition(f"candor_mlflow.encoder_model.{name}", getattr(encoder_model, name))
    vectors, labels = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2
    failing = {"model": None, "candidates": ["./absent"]}
    config = api.Config.load(Path("candor.yaml"))
    for call, returned in [
        ("Config.load()", config),
        ("evaluate()", api.evaluate(config, promote="champion", dry_run=True)),
        ("evaluate()", api.evaluate(config.overridden(failing))),
        ("candor_score()", api.candor_score(vectors, labels)),
        ("candor_scores()", api.candor_scores(vectors, {"A": labels})),
        ("candor_samples()", api.candor_samples(vectors, labels)),
        ("module_candidate()", api.module_candidate(torch.nn.Flatten(), torch.as_tensor)),
    ]:
        yield from _returned(call, returned)


def _definition(name, thing):
    if not inspect.isclass(thing):
        yield from _signature(name, thing)
        return
    yield name, "is a class"
    for base in thing.__mro__[1:]:
        if issubclass(base, Exception) or base is BaseModel:
            yield name, f"is a {base.__name__}"
    if not issubclass(thing, Exception | BaseModel):
        yield from _signature(name, thing)
    for attribute in _public_attributes(thing):
        yield name, f"has {attribute}"
        value = getattr(thing, attribute, None)
        if inspect.isroutine(value):
            yield from _signature(f"{name}.{attribute}", value)
        elif attribute == "exit_code" and isinstance(value, int):
            yield name, f"has the exit code {value}"


def _signature(name, function):
    yield name, "can be called"
    parameters = inspect.signature(function).parameters.values()
    for place, each in enumerate((each for each in parameters if each.name != "self"), start=1):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield name, f"takes {each.name} in place {place}"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield name, f"takes {each.name} by name"
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield name, f"takes {each.kind.description} arguments"
        elif each.default is each.empty:
            yield name, _REQUIRES + each.name
        else:
            yield name, f"{each.name} defaults to {each.default!r}"


def _public_attributes(kind):
    """Return a class's fields, and the names that our own code defines in it."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("candor_")]
    names = {*getattr(kind, "model_fields", ()), *(name for base in ours for name in vars(base))}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_") and name not in dir(BaseModel))


def _returned(path, value):
    """Yield what can be reached from a returned value. Its class's own name is internal."""
    for kind in (Mapping, list, tuple, str, np.ndarray):
        if isinstance(value, kind):
            yield path, f"is a {kind.__name__}"
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _returned(f"{path}[]", item)
    elif isinstance(value, BaseModel):  # a part of a config, whose methods serve the commands
        for name in type(value).model_fields:
            yield path, f"has {name}"
            yield from _returned(f"{path}.{name}", getattr(value, name))
    elif dataclasses.is_dataclass(value):
        for name in _public_attributes(type(value)):
            attribute = getattr(value, name)
            if getattr(attribute, "__self__", None) is type(value):
                continue  # a constructor, which takes internal types
            yield path, f"has {name}"
            if inspect.ismethod(attribute):
                yield from _signature(f"{path}.{name}", attribute)
            else:
                yield from _returned(f"{path}.{name}", attribute)
