import click

from candor_registry.cli import options
from candor_registry.cli.output import Output


@click.command()
@options.models_option
@click.option(
    "--refresh",
    is_flag=True,
    help="Also bring MLflow's pages up to date, as after a waiver has expired.",
)
@options.json_option
def audit(models: tuple[str, ...], refresh: bool, json_target: str | None) -> int:
    """Find promoted versions that would not pass today.

    A version counts as promoted if it holds an alias that is not free, is in Staging or Production,
    or is the latest one under `admit: passing`. Its files are downloaded, so overwritten artifacts
    are found as well as tighter policies and expired waivers.

    Exits with 1 if any would not pass, and with 2 if no model has a policy.
    """
    from candor_registry.report.terminal.audit import print_audit
    from candor_registry.workflows import audit as workflow

    output = Output(json_target)
    found = output.compute(lambda: workflow.audit(models, refresh=refresh))
    print_audit(output.console, found.result, found.holds, len(found.models))
    output.write_json(found.to_dict())
    return found.result.exit_code
