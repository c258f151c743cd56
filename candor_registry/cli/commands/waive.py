from datetime import datetime

import click

from candor_registry.cli.output import Output
from candor_registry.errors import InputError


@click.command()
@click.argument("model_uri")
@click.option("--finding", metavar="NAME", multiple=True, help="A finding to waive. Repeatable.")
@click.option(
    "--subgroup",
    metavar="NAME=VALUE",
    multiple=True,
    help="Waive only in this subgroup, such as sex=F. Repeatable.",
)
@click.option("--all", "whole", is_flag=True, help="Waive the whole version, stale or not.")
@click.option("--reason", required=True, metavar="TEXT", help="Why. Every report shows it.")
@click.option(
    "--until",
    required=True,
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The last day on which the waiver holds, in UTC.",
)
@click.option("--by", metavar="NAME", help="Who approves. [default: the CI's actor, or your login]")
def waive(
    model_uri: str,
    finding: tuple[str, ...],
    subgroup: tuple[str, ...],
    whole: bool,
    reason: str,
    until: datetime,
    by: str | None,
) -> None:
    """Let a finding of one version through, until a date.

    MODEL_URI names the version, as in `gate`. `--all` lets the whole version through, even if it is
    stale or unscored, for an urgent rollback.

    A waiver is tied to the version's files, travels with a copy, and shows in every report. To
    withdraw one, delete its tag, which starts with `candor.waiver`. Nothing verifies the name in
    `--by`.
    """
    if bool(finding or subgroup) == whole:
        raise InputError("Give either --finding NAME or --all. --subgroup goes without --all.")
    from candor_registry.registry.client import open_registry
    from candor_registry.workflows import waive as workflow

    with open_registry() as registry:
        version = registry.resolve(model_uri)
        result = workflow.waive(
            registry, version, finding, reason, until.date(), subgroups=subgroup, by=by
        )
    Output().report(result)
