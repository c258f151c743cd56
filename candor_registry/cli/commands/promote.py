import click

from candor_registry.cli import options
from candor_registry.cli.output import Output


@click.command()
@click.argument("model_uri")
@click.option("--alias", required=True, metavar="ALIAS", help="The alias to set.")
@click.option(
    "--to", metavar="MODEL", help="Copy the version there, and set the alias on the copy."
)
@options.json_option
def promote(model_uri: str, alias: str, to: str | None, json_target: str | None) -> int:
    """Set an alias on a version, if it passes the gate.

    MODEL_URI names the version, as in `gate`. A copy made with `--to` must pass the policies of
    both models, where they have one. A policy's `max_regression` can refuse a version that passes.
    """
    output = Output(json_target, is_verdict=True)
    from candor_registry.workflows import promote as workflow

    return output.report(output.compute(lambda: workflow.promote(model_uri, alias, to)))
