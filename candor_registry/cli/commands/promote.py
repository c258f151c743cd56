from typing import TYPE_CHECKING

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output

if TYPE_CHECKING:
    from candor_registry.results import Result


@click.command()
@click.argument("model_uri")
@click.option("--alias", required=True, metavar="ALIAS", help="The alias to set.")
@click.option(
    "--to", metavar="MODEL", help="Copy the version there, and set the alias on the copy."
)
@options.json_option
def promote(model_uri: str, alias: str, to: str | None, json_target: str | None) -> int:
    """Set an alias on a version, if it passes the gate."""
    output = Output(json_target, is_verdict=True)
    from candor_registry.gate.schema.names import check_alias, check_model_name
    from candor_registry.registry.client import open_registry
    from candor_registry.registry.versions import promotion

    def work() -> "Result":
        check_alias(alias)
        target = None if to is None else check_model_name(to)
        with open_registry() as registry:
            return promotion.promote(registry, registry.resolve(model_uri), alias, target)

    return output.report(output.compute(work))
