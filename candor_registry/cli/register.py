from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output, progress


@click.command()
@options.model_option
@options.data_options
@click.option("--dry-run", is_flag=True, help="Show what would change, but write nothing.")
def register(dry_run: bool, **flags: Any) -> None:
    """Set a model's policy: its findings, data and rule."""
    from candor_registry import registration
    from candor_registry.report.policy import print_registration

    output = Output()
    config = options.build_config(**flags)
    done = registration.register(config, dry_run=dry_run, track=progress())
    print_registration(output.console, done)
