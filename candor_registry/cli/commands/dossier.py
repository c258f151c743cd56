"""The `dossier` command."""

import click

from candor_registry.cli.files import write
from candor_registry.cli.options import FILE
from candor_registry.cli.output import Output


@click.command()
@click.argument("model_uri")
@click.option("--html", required=True, metavar="FILE", type=FILE, help="The page to write.")
def dossier(model_uri: str, html: str) -> None:
    """Write the evidence for one version as a page to file.

    MODEL_URI is models:/name/3 or models:/name@alias. It needs no data and no config.
    """
    output = Output(html=html)
    from candor_registry.report.html.dossier import dossier_page
    from candor_registry.report.terminal.console import say
    from candor_registry.workflows import dossier as workflow

    found = output.compute(lambda: workflow.dossier(model_uri))
    write("html", html, output.compute(lambda: dossier_page(found)))
    candidate = found.candidate
    say(
        output.console,
        f"Wrote the dossier of {candidate.model} version {candidate.version} to {html}. "
        f"Its verdict today: {candidate.verdict}.",
    )
    for problem in found.history.problems:
        say(output.console, problem.text, "bold red")
