"""Read YAML without its surprises: `No` and `007` stay text, and a repeated key is an error."""

import re
from pathlib import Path
from typing import Any

import yaml

from candor_registry.errors import InputError

_MAX_BYTES = 1 << 20
_MAX_NODES = 100_000
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}  # noqa: RUF012

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,17})",
    "float": r"-?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9][eE]-[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"^({_pattern})$"), None)


def _check_size(root: yaml.Node, file: Path) -> None:
    """Aliases let a few lines stand for billions of values, or for themselves."""
    pending, visited = [root], 0
    while pending:
        node, visited = pending.pop(), visited + 1
        if visited + len(pending) > _MAX_NODES:
            raise InputError(f"{file} expands to over {_MAX_NODES:,} values. Check its aliases.")
        if isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            raw = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"The config {file} cannot be read: {error.strerror}.") from error
    if len(raw) > _MAX_BYTES:
        raise InputError(f"{file} is over {_MAX_BYTES >> 20} MB, which is too large for a config.")
    try:
        loader = _Loader(raw)
        root = loader.get_single_node()
        if root is None:
            return {}
        _check_size(root, file)
        content = loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{file}{line} is not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not readable as text. Save it in UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{file} is nested too deeply for a config.") from error
    if not isinstance(content, dict):
        raise InputError(f"{file} must hold keys such as `data:` and `findings:`.")
    return content
