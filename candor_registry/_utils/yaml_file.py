"""Read YAML without its surprises: `No` and `007` stay text, and a repeated key is an error."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from candor_registry._utils.text_encoding import encodings_of
from candor_registry.errors import InputError, first_line

_MAX_BYTES = 1 << 20
_MAX_NODES = 100_000
_MAX_DEPTH = 32
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}  # noqa: RUF012
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise RecursionError
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
            if isinstance(value, str) and _NOT_TEXT.search(value):
                raise ValueError
            return value
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            # PyYAML does not check that a value fits its tag, as in `!!int x`.
            problem = "this value cannot be read"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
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
    """Refuse a file whose aliases expand to too many values, or refer to themselves."""
    pending, visited = [root], 0
    while pending:
        node, visited = pending.pop(), visited + 1
        if visited + len(pending) > _MAX_NODES:
            raise InputError(f"{file} expands to over {_MAX_NODES:,} values. Check its aliases.")
        if isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value


def _decoded(raw: bytes) -> str:
    encodings = encodings_of(raw)
    with suppress(UnicodeDecodeError):
        return raw.decode(encodings[0])
    return raw.decode(encodings[-1])


def as_yaml(value: Any) -> str:
    """Return one line that `read_yaml` reads back as ``value``, wherever it stands."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(k)}: {as_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    # Within brackets the fewest forms may go unquoted, and double quotes keep a text on one line.
    style = None if str(value).isprintable() else '"'
    text = yaml.safe_dump(
        [value], default_flow_style=True, default_style=style, allow_unicode=True, width=_MAX_BYTES
    )
    plain = text.strip()[1:-1]
    is_number = isinstance(value, str) and re.fullmatch(r"[-.\deE+]*\d", plain)
    return f"'{plain}'" if is_number else plain


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            raw = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"The config {file} cannot be read: {error.strerror}.") from error
    if len(raw) > _MAX_BYTES:
        raise InputError(f"{file} is over {_MAX_BYTES >> 20} MB, which is too large for a config.")
    try:
        loader = _Loader(_decoded(raw))
        root = loader.get_single_node()
        if root is None:
            return {}
        _check_size(root, file)
        content = loader.construct_document(root)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = first_line(str(error.problem))
        unseen = re.search(rb"\t|\xc2\xa0", raw)
        hint = " Replace its tabs and no-break spaces with plain spaces." if unseen else ""
        raise InputError(f"{file}{line} is not valid YAML: {problem}.{hint}") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{file} is not readable as text. Save it in UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{file} is nested over {_MAX_DEPTH} levels deep, the limit.") from error
    if not isinstance(content, dict):
        raise InputError(f"{file} must hold keys such as `data:` and `findings:`.")
    return content
