"""The `compare` command."""

from pathlib import Path

import click

from candor_registry.cli import options
from candor_registry.cli.files import write
from candor_registry.cli.output import Output
from candor_registry.errors import InputError


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="Rank this model's versions. Repeatable.",
)
@click.option(
    "--baseline",
    metavar="NAME",
    help="What the others are tested against: a version's number or alias, a file or an encoder. "
    "[default: the best]",
)
@options.json_option
@options.html_option
def compare(
    files: tuple[Path, ...],
    models: tuple[str, ...],
    baseline: str | None,
    json_target: str | None,
    html: str | None,
) -> None:
    """Rank a model's versions, or result files, and test their differences.

    FILES are what `evaluate --json` wrote. Nothing is embedded again, and no data is needed.
    """
    from candor_registry.comparison.result_files import holds_scores
    from candor_registry.report.html.comparison import comparison_page
    from candor_registry.report.terminal.comparison import print_comparison
    from candor_registry.workflows import compare as workflow

    # `compare --json *.json` is an easy slip.
    for flag, target in (("--json", json_target), ("--html", html)):
        if target and holds_scores(Path(target)):
            raise InputError(f"{flag} would overwrite the scores in {target}. Name another file.")

    output = Output(json_target, html=html)
    comparison = output.compute(lambda: workflow.compare(files, models, baseline))
    print_comparison(output.console, comparison)
    if html:
        write("html", html, comparison_page(comparison))
    output.write_json(comparison.to_dict())
