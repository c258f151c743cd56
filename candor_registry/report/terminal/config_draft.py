"""The candor.yaml that `init` writes, and what it prints."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from candor_registry._utils.addresses import address_text, is_address
from candor_registry._utils.yaml_file import as_yaml
from candor_registry.data.autoconfig.draft import InferredConfig
from candor_registry.errors import excerpt, format_list, pluralise
from candor_registry.report.terminal.console import say

_FIRST_CANDIDATE = "timm/resnet18.a1_in1k"
_COMMENTS = {
    "labels": "paths are relative to this file",
    "sheet": "the workbook's sheet",
    "join": "more columns, from a second table",
    "where": "only these rows are scored",
    "images": "where the images' paths start",
    "path": "names each row's image",
    "patient": "an image is never compared with its own patient's",
    "case": "rows with one value here are scored as one case",
    "site": "images are compared within one site or view",
    "uncertain": "a label of -1: ignore, positive or negative",
    "blank": "an empty label: ignore or negative",
    "unknown": "cells that mean not labelled",
    "separator": "between the values of a list cell",
    "merge": "an image's rows become one: any, majority or all",
    "reader": "each reader has one vote",
    "slices": "evenly spaced slices of each volume or clip; or all",
    "bits": "how many bits the 16-bit images use",
    "window": "the values that become black and white",
}


def _relative(value: Any, folder: Path) -> Any:
    if isinstance(value, Mapping):
        return {key: _relative(item, folder) for key, item in value.items()}
    if not isinstance(value, Path):
        return value
    if is_address(value):
        return address_text(value)
    # The file itself may be a link into a store, away from its images.
    path = value.resolve() if value.is_dir() else value.parent.resolve() / value.name
    if path.parts[:2] != folder.parts[:2]:  # elsewhere altogether, so they do not move together
        return path.as_posix()
    relative = Path(os.path.relpath(path, folder)).as_posix()
    return f"./{relative}" if relative.startswith("~") else relative


def _data_lines(found: InferredConfig, folder: Path) -> Iterator[tuple[str, str]]:
    for key, comment in _COMMENTS.items():
        if key in found.data:
            yield f"  {key}: {as_yaml(_relative(found.data[key], folder.resolve()))}", comment


def config_text(found: InferredConfig, folder: Path) -> str:
    """Return the text of a candor.yaml that will lie in ``folder``."""
    layout = f" The layout: {found.layout}." if found.layout else ""
    lines = [f"# Written by `candor-registry init`.{layout}"]
    lines += ["# model: my-encoder  # name one to log to MLflow and to promote", "data:"]
    lines += [f"{line:32}  # {comment}" for line, comment in _data_lines(found, folder)]
    lines.append("findings:  # rare ones are gated; remove those that do not matter to you")
    for name, source in found.findings.items():
        settings = source.model_dump(mode="json", exclude_none=True)
        lines.append(f"  {as_yaml(name)}: {as_yaml(settings) if settings else ''}".rstrip())
    lines += ["candidates:  # a small baseline; add the encoders to judge"]
    return "\n".join([*lines, f"  - {_FIRST_CANDIDATE}", ""])


def print_inferred(console: Console, found: InferredConfig, config: Path, flag: str) -> None:
    layout = f", in the layout of {found.layout}" if found.layout else ""
    labels = found.data["labels"]
    labels = address_text(labels) if is_address(labels) else labels
    say(console, f"{labels} has {pluralise(found.rows, 'row')}{layout}.", "bold")
    for line, _ in list(_data_lines(found, config.parent))[1:]:
        say(console, line)
    names = format_list(list(map(excerpt, found.findings)), 30)
    say(console, f"  findings ({len(found.findings):,}): {names}\n")
    for doubt in found.doubts:
        say(console, f"Check: {doubt}", "yellow")
    say(
        console,
        f"Wrote {config}. Read it, then run `candor-registry validate{flag}`.",
        "bold green",
    )
