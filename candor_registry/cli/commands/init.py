import shlex
from pathlib import Path

import click

from candor_registry.cli.options import DIR
from candor_registry.cli.output import Output
from candor_registry.errors import InputError

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("labels", type=_PATH)
@click.option("--images", metavar="DIR", type=DIR, help="Where the images are.")
@click.option("--sheet", metavar="NAME", help="The sheet, in a workbook with several.")
@click.option("--config", metavar="FILE", type=_PATH, help="What to write. [default: candor.yaml]")
@click.option("--force", is_flag=True, help="Overwrite the config if it exists.")
def init(
    labels: Path, images: str | None, sheet: str | None, config: Path | None, force: bool
) -> None:
    """Look at a label file and write a candor.yaml for it.

    LABELS is a table, a folder with a folder for each class, or a MedMNIST .npz.

    It finds the columns of paths, patients, sites and findings, and knows the layouts of several
    public data sets. It lists marks such as NA under `unknown`, and prints what you should check
    and which columns and files it passed over.
    """
    from candor_registry.config import DEFAULT_FILE
    from candor_registry.data.autoconfig.inference import infer_config
    from candor_registry.report.terminal.config_draft import config_text, print_inferred

    target = config or DEFAULT_FILE
    if target.exists() and labels.exists() and target.samefile(labels):
        raise InputError(f"{target} is the label file. Give --config another name.")
    if target.exists() and not force:
        raise InputError(f"{target} exists. Add --force to overwrite it, or --config FILE.")
    found = infer_config(labels, None if images is None else Path(images), sheet)
    text = config_text(found, target.parent)
    try:
        with target.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"{target} cannot be written: {error.strerror}.") from error
    flag = f" --config {shlex.quote(str(config))}" if config else ""
    print_inferred(Output().console, found, target, flag)
