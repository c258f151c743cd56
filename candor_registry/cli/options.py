"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from candor_registry.config import Config

F = TypeVar("F", bound=Callable[..., Any])


class _PathText(click.types.StringParamType):
    """Lets a shell complete a path. It checks nothing, since the commands word those errors."""

    def __init__(self, kind: Literal["file", "dir"]) -> None:
        self._kind = kind

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type=self._kind)]


FILE = _PathText("file")
DIR = _PathText("dir")

candidates_argument = click.argument("candidates", nargs=-1, type=FILE)
config_option = click.option(
    "--config", metavar="FILE", type=FILE, help="The config. [default: ./candor.yaml]"
)

_DATA_OPTIONS = (
    config_option,
    click.option(
        "--labels", metavar="FILE", type=FILE, help="A table, a .npz or a folder of classes."
    ),
    click.option(
        "--images", metavar="DIR", type=DIR, help="Where paths start. [default: beside --labels]"
    ),
    click.option("--path", metavar="COLUMN", help="The column of image paths."),
    click.option("--patient", metavar="COLUMN", help="The column of patient ids, or `none`."),
    click.option(
        "--site", metavar="COLUMN", multiple=True, help="The column of sites or views. Repeatable."
    ),
    click.option("--case", metavar="COLUMN", help="Rows with one value here are one case."),
    click.option(
        "--subgroup",
        "subgroups",
        metavar="COLUMN",
        multiple=True,
        help="Also score each value of this column alone. Repeatable.",
    ),
    click.option(
        "--finding", metavar="NAME", multiple=True, help="A finding, or `all`. Repeatable."
    ),
)

# The choices are spelt out, so that --help imports nothing. A test compares them with the config's.
_SETTINGS_OPTIONS = (
    click.option(
        "--pooling",
        type=click.Choice(["default", "cls", "mean", "cls+mean"]),
        multiple=True,
        help="Which output is the vector. Repeat this or the next four to try each combination.",
    ),
    click.option(
        "--resize",
        type=click.Choice(["native", "full", "pad"]),
        multiple=True,
        help="As the encoder does, or the whole image, squeezed or padded.",
    ),
    click.option(
        "--image-size", type=int, metavar="PIXELS", multiple=True, help="The side of the input."
    ),
    click.option(
        "--precision",
        type=click.Choice(["float32", "float16", "bfloat16"]),
        multiple=True,
        help="What the encoder computes in.",
    ),
    click.option(
        "--aggregate",
        type=click.Choice(["mean", "max"]),
        multiple=True,
        help="How the vectors of a case's images become one.",
    ),
    click.option(
        "--mean",
        metavar="R,G,B",
        help="Subtracted from pixels that run from 0 to 1. One number or three.",
    ),
    click.option("--std", metavar="R,G,B", help="What pixels are divided by after that."),
    click.option("--key", metavar="COLUMN", help="The ids by which a file of vectors is matched."),
)

model_option = click.option("--model", metavar="NAME", help="The registered model in MLflow.")
models_option = click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="A registered model. Repeatable. [default: all with a policy]",
)
json_option = click.option(
    "--json",
    "json_target",
    metavar="FILE",
    type=FILE,
    help="Write the result as JSON; - for stdout.",
)
junit_option = click.option(
    "--junit",
    metavar="FILE",
    type=FILE,
    help="Write JUnit XML, with a test per candidate and finding.",
)
markdown_option = click.option(
    "--markdown", metavar="FILE", type=FILE, help="Write the result as Markdown."
)
html_option = click.option(
    "--html", metavar="FILE", type=FILE, help="Write a report that works offline."
)
pictures_option = click.option(
    "--pictures", is_flag=True, help="Show the twins' images in the report of --html."
)
log_pictures_option = click.option(
    "--log-pictures", is_flag=True, help="Show the twins' images in the report in MLflow."
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "mps"]),
    default="auto",
    help="auto takes CUDA, then MPS, then the CPU.",
)
engine_option = click.option(
    "--engine",
    type=click.Choice(["local", "ray"]),
    default="local",
    help="ray embeds on the cluster at RAY_ADDRESS, or on a new local one.",
)


def data_options(command: F) -> F:
    for option in reversed(_DATA_OPTIONS):
        command = option(command)
    return command


def settings_options(command: F) -> F:
    for option in reversed(_SETTINGS_OPTIONS):
        command = option(command)
    return command


def _take_settings(flags: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    """Remove the settings flags from ``flags``, and return the values to try for each."""
    choices = {}
    for option in click.command()(settings_options(lambda: None)).params:
        given = flags.pop(name := str(option.name), None)
        if given not in (None, ()):
            if name in ("mean", "std"):
                given = given.strip("[]() ").replace(",", " ").split() or [given]
            choices[name] = given if option.multiple else (given,)
    return choices


def read_config(path: str | None) -> "Config":
    """Load the named config, or else ./candor.yaml if there is one."""
    from candor_registry.config import DEFAULT_FILE, Config

    file = DEFAULT_FILE if path is None else Path(path)
    return Config.load(file) if path is not None or file.exists() else Config()


def with_flags(
    base: "Config",
    *,
    finding: tuple[str, ...],
    model: str | None = None,
    candidates: tuple[str, ...] = (),
    **data: Any,
) -> "Config":
    """Lay the flags that were given over a config."""
    from candor_registry.encoders.combinations import combinations

    def given(flags: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in flags.items() if value not in (None, ())}

    choices = _take_settings(data)
    flags = {"model": model, "findings": finding, "candidates": candidates, "data": given(data)}
    config = base.overridden(given(flags))
    return config.with_candidates(combinations(config.candidates, choices)) if choices else config


def data_flags(flags: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the data flags that were given, each with its value, so that they can be repeated."""
    pairs = []
    for option in click.command()(data_options(lambda: None)).params:
        given = flags[str(option.name)]
        values = given if option.multiple else [given]
        pairs += [(option.opts[0], value) for value in values if value is not None]
    return pairs


def build_config(*, config: str | None, **flags: Any) -> "Config":
    """Return the config file with the flags laid over it."""
    return with_flags(read_config(config), **flags)
