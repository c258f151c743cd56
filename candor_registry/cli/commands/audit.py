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
    """Find promoted versions that would not pass today."""
    from candor_registry.report.terminal.audit import print_audit
    from candor_registry.workflows import audit as workflow

    output = Output(json_target)
    found = output.compute(lambda: workflow.audit(models, refresh=refresh))
    print_audit(output.console, found.result, found.holds, len(found.models))
    output.write_json(found.to_dict())
    return found.result.exit_code
