from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output, progress


@click.command()
@options.data_options
def validate(**flags: Any) -> None:
    """Check the labels and decode every image. Loads no encoder."""
    from candor_registry import validation
    from candor_registry.report.validation import print_validation

    output = Output()
    config = options.build_config(**flags)
    print_validation(output.console, *validation.validate(config, progress()))
