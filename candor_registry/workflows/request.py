"""The options of an evaluation, and the mistakes in a request that show before any work."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from candor_registry._utils.addresses import is_url
from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.config import Config, Device
from candor_registry.embedding.executors.engines import Engine, check_ray
from candor_registry.embedding.features.folders import TILE_FIRST, holds_slides
from candor_registry.embedding.features.layouts import why_unreadable
from candor_registry.embedding.source import PrecomputedSource, source_type
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import parse_hub_name
from candor_registry.encoders.vector_files import is_plain_folder
from candor_registry.errors import InputError
from candor_registry.gate.schema.names import check_alias, model_named_in, parse_version_uri
from candor_registry.report.artifacts import ReportRequest

logger = logging.getLogger(__name__)

Require = Literal["all", "any"]


@dataclass(frozen=True)
class Options:
    """The keywords of `candor_registry.evaluate`, and where progress and reports go."""

    device: Device = "auto"
    require: Require | None = None
    promote: str | None = None
    dry_run: bool = False
    require_policy: bool = False
    store_weights: bool = False
    engine: Engine = "local"
    track: ProgressTracker = no_progress
    report: ReportRequest = field(default_factory=ReportRequest)
    flags: Sequence[tuple[str, str]] | None = None
    """The data flags that gave the config, for a message that quotes a command. None in Python."""


def version_named_by(candidate: Candidate) -> str | None:
    """Return the version that the candidate's scores are stored on, if it names one."""
    return candidate.encoder if candidate.kind == "version" else candidate.of


def makes_versions(config: Config) -> bool:
    """Return whether any candidate can become a model version."""
    return any(source_type(candidate).can_be_version for candidate in config.candidates)


def why_unknown(candidate: Candidate) -> str | None:
    """Return why a candidate names nothing that can be scored, if that shows without the Hub."""
    name, path = candidate.encoder, os.path.expanduser(candidate.encoder)  # noqa: PTH111
    if candidate.kind == "precomputed" and is_url(name):
        return None
    is_file = os.path.isfile(path)  # noqa: PTH113
    if candidate.kind == "precomputed" and not os.path.exists(path):  # noqa: PTH110
        return f"{name} cannot be read: there is no such file."
    if is_file and candidate.kind in ("precomputed", "checkpoint"):
        advice = why_unreadable(Path(path))
        return advice and f"{name} is not a kind of file that can be a candidate. {advice}"
    if candidate.kind != "checkpoint":
        return None
    if os.path.isdir(path):  # noqa: PTH112
        has_slides = is_plain_folder(path) and holds_slides(Path(path))
        return f"{name} holds whole slides. {TILE_FIRST}" if has_slides else None
    try:
        parse_hub_name(name)
    except InputError as error:
        return str(error)
    return None


def needs_images(config: Config) -> bool:
    """Return whether any candidate that can be scored reads the images."""
    return any(source_type(c).needs_images and not why_unknown(c) for c in config.candidates)


def _warn_of_unknown(config: Config) -> None:
    """Say now which candidates name nothing: the others' data may take hours to read."""
    reasons = [reason for each in config.candidates if (reason := why_unknown(each))]
    for reason in reasons if len(reasons) < len(config.candidates) else ():
        logger.warning("A candidate will not be scored. %s", reason)


def _check_file(candidate: Candidate) -> None:
    """Refuse an entry for a file of vectors that asks for what the file cannot do."""
    if candidate.changed().keys() - {"aggregate"}:
        raise InputError(
            f"{candidate.label}: its vectors are fixed, so remove the settings. Only `aggregate` "
            "applies."
        )
    if source_type(candidate) is PrecomputedSource and (candidate.key or candidate.of):
        raise InputError(
            f"{candidate.encoder} has no ids, so it takes neither `key` nor `of`. Save the vectors "
            "with their ids, as Parquet or as a .npz."
        )
    # An alias or a stage moves on, and the file would then speak for another version.
    if candidate.of and not (parse_version_uri(candidate.of)["number"] or "").isdecimal():
        raise InputError(
            f"`of` must name the version that computed {candidate.encoder} by its number, such as "
            f"models:/{model_named_in(candidate.of)}/3."
        )


def _check_one_file_per_version(config: Config) -> None:
    """Refuse a second entry for a version that a file speaks for: it would replace the first."""
    named = list(map(version_named_by, config.candidates))
    for uri in (each.of for each in config.candidates if each.of):
        if named.count(uri) > 1:
            raise InputError(
                f"{uri} has one record, but {named.count(uri)} candidates would write it. Keep "
                "`of` on one of them: the others can be scored without it."
            )


def check_request(config: Config, options: Options) -> Config:
    """Refuse a request that cannot work. Returns the config, with its versions' model named."""
    config = _with_model_of_versions(config)
    if not config.candidates:
        raise InputError(
            "No candidate is named. Add one, such as facebook/dinov2-small, to the command "
            "or to `candidates` in candor.yaml."
        )
    for candidate in config.candidates:
        if candidate.kind == "precomputed":
            _check_file(candidate)
        if candidate.kind == "logged" and config.model is None:
            raise InputError(
                f"{candidate.encoder} needs the model that it is to be a version of. Add --model "
                "NAME, and --dry-run to write nothing."
            )
    _check_one_file_per_version(config)
    for name, choices in (
        ("device", get_args(Device)),
        ("engine", get_args(Engine)),
        ("require", (None, *get_args(Require))),
    ):
        if getattr(options, name) not in choices:
            raise InputError(f"{name} must be one of {', '.join(filter(None, choices))}.")
    for flag, given in (
        ("--require-policy", options.require_policy),
        ("--promote", options.promote is not None),
        ("--store-weights", options.store_weights),
        ("--log-pictures", options.report.log_pictures),
    ):
        if given and config.model is None:
            raise InputError(f"{flag} needs a model. Add --model NAME, or `model` in candor.yaml.")
    if options.promote is not None:
        check_alias(options.promote)
        if not makes_versions(config):
            raise InputError(
                "Embeddings and modules in memory cannot be promoted. Give the encoder as a "
                "folder, a Hub repository or a registered version, or give feature files an `of`."
            )
    if options.engine == "ray":
        check_ray(options.device)
    elif options.device in ("cuda", "mps"):
        from candor_registry._utils.devices import choose_device

        choose_device(options.device)
    _warn_of_unknown(config)
    return config


def _with_model_of_versions(config: Config) -> Config:
    """Take the model from the candidates that are versions, since those are scored in place."""
    model = config.model
    for uri in filter(None, map(version_named_by, config.candidates)):
        owner = model_named_in(uri)
        if model not in (None, owner):
            raise InputError(
                f"{uri} is scored in place, but this run is for {model!r}. "
                f"Evaluate it on its own, with --model {owner}."
            )
        model = owner
    return config.model_copy(update={"model": model})
