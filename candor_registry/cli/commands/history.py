import click

from candor_registry.cli import options
from candor_registry.cli.output import Output


@click.command()
@click.option("--model", metavar="NAME", required=True, help="The registered model in MLflow.")
@options.json_option
def history(model: str, json_target: str | None) -> int:
    """List a model's policies, evaluations, waivers and promotions.

    Exits with 1 if an entry was removed or edited.
    """
    from candor_registry.report.terminal.history import print_history
    from candor_registry.workflows import history as workflow

    output = Output(json_target)
    found = output.compute(lambda: workflow.history(model))
    print_history(output.console, found)
    output.write_json(workflow.history_json(found))
    return 1 if found.problems else 0
