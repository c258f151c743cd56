from pathlib import Path
from typing import TYPE_CHECKING

import click

from candor_registry.cli import options, report_options
from candor_registry.cli.files import write
from candor_registry.cli.output import Output

if TYPE_CHECKING:
    from candor_registry.comparison.ranking import Comparison


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--model", "models", metavar="NAME", multiple=True, help="Its versions. Repeatable.")
@click.option(
    "--baseline",
    metavar="NAME",
    help="What the others are tested against: a version's number or alias, a file or an encoder. "
    "[default: the best]",
)
@options.json_option
@report_options.html_option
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
    from candor_registry.comparison import ranking
    from candor_registry.comparison.entry import ComparisonSet
    from candor_registry.comparison.result_files import holds_scores, read_result_files
    from candor_registry.errors import InputError
    from candor_registry.report.terminal.comparison import comparison_page, print_comparison

    # `compare --json *.json` is an easy slip.
    for flag, target in (("--json", json_target), ("--html", html)):
        if target and holds_scores(Path(target)):
            raise InputError(f"{flag} would overwrite the scores in {target}. Name another file.")

    def work() -> "Comparison":
        if not files and not models:
            raise InputError("There is nothing to compare. Give --model NAME, or result files.")
        comparison_sets = [read_result_files(files)]
        if models:
            from candor_registry.registry.client import open_registry
            from candor_registry.registry.tracking.pairings import comparison_set

            with open_registry() as registry:
                comparison_sets += [
                    comparison_set(registry, name) for name in dict.fromkeys(models)
                ]
        entries = [entry for comparison_set in comparison_sets for entry in comparison_set.entries]
        notes = dict.fromkeys(
            note for comparison_set in comparison_sets for note in comparison_set.notes
        )
        return ranking.compare(ComparisonSet(entries, list(notes)), baseline)

    output = Output(json_target, html=html)
    comparison = output.compute(work)
    print_comparison(output.console, comparison)
    if html:
        write("html", html, comparison_page(comparison))
    output.write_json(comparison.to_dict())
