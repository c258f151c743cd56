from datetime import datetime

import click

from candor_registry.cli.output import Output
from candor_registry.errors import InputError


@click.command()
@click.argument("model_uri")
@click.option("--finding", metavar="NAME", multiple=True, help="A finding to waive. Repeatable.")
@click.option("--all", "whole", is_flag=True, help="Waive the whole version, stale or not.")
@click.option("--reason", required=True, metavar="TEXT", help="Why. Every report shows it.")
@click.option(
    "--until",
    required=True,
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The last day on which the waiver holds, in UTC.",
)
def waive(
    model_uri: str, finding: tuple[str, ...], whole: bool, reason: str, until: datetime
) -> None:
    """Let a finding of one version through, until a date."""
    if bool(finding) == whole:
        raise InputError("Give either --finding NAME or --all.")
    from candor_registry.registry.client import open_registry
    from candor_registry.workflows import waive as workflow

    with open_registry() as registry:
        result = workflow.waive(
            registry, registry.resolve(model_uri), finding, reason, until.date()
        )
    Output().report(result)
