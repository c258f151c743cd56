from typing import TYPE_CHECKING

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output

if TYPE_CHECKING:
    from candor_registry.workflows.audit import Audit


@click.command()
@options.models_option
@options.json_option
def audit(models: tuple[str, ...], json_target: str | None) -> int:
    """Find promoted versions that would not pass today."""
    from candor_registry.registry.client import open_registry
    from candor_registry.report.terminal.audit import print_audit
    from candor_registry.workflows.audit import audit as run_audit

    def work() -> "Audit":
        with open_registry() as registry:
            return run_audit(registry, models)

    output = Output(json_target)
    found = output.compute(work)
    print_audit(output.console, found.result, found.holds, len(found.models))
    output.write_json(found.to_dict())
    return found.result.exit_code
