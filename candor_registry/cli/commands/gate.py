from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output


@click.command()
@click.argument("model_uri")
@options.json_option
@options.junit_option
@options.markdown_option
@options.html_option
def gate(model_uri: str, json_target: str | None, **targets: Any) -> int:
    """Judge a stored version under today's policy.

    MODEL_URI is `models:/name/3`, `models:/name@alias`, `models:/name/latest` or
    `models:/name/STAGE`. It needs no data and no config, and does not import torch. A version that
    is unscored or stale, or whose model has no policy, is blocked.
    """
    output = Output(json_target, is_verdict=True, **targets)
    from candor_registry.workflows import gate as workflow

    return output.report(output.compute(lambda: workflow.gate(model_uri)))
