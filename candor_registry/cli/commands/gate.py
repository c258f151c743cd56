from typing import TYPE_CHECKING, Any

import click

from candor_registry.cli import options, report_options
from candor_registry.cli.output import Output

if TYPE_CHECKING:
    from candor_registry.results import Result


@click.command()
@click.argument("model_uri")
@options.json_option
@options.junit_option
@options.markdown_option
@report_options.html_option
def gate(model_uri: str, json_target: str | None, **targets: Any) -> int:
    """Judge a stored version under today's policy.

    MODEL_URI is models:/name/3 or models:/name@alias. It needs no data and no config.
    """
    output = Output(json_target, is_verdict=True, **targets)
    from candor_registry.registry.client import open_registry
    from candor_registry.registry.versions.promotion import gate_result

    def work() -> "Result":
        with open_registry() as registry:
            version = registry.resolve(model_uri)
            return gate_result(registry, version, registry.judge(version))

    return output.report(output.compute(work))
