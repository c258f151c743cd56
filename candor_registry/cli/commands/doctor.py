from dataclasses import asdict

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output

_STYLES = {"ok": "green", "warning": "yellow", "error": "bold red"}


@click.command()
@options.candidates_argument
@options.config_option
@options.model_option
@options.device_option
@options.json_option
def doctor(
    candidates: tuple[str, ...],
    config: str | None,
    model: str | None,
    device: str,
    json_target: str | None,
) -> int:
    """Check the server's gate, keys, device and candidates.

    It says whether the server enforces the gate and at which level, whether it trusts your key,
    which device will be used, and whether each candidate can be fetched. A server with
    `--warn-only` does not enforce the gate. Warnings leave the exit code at 0.
    """
    from candor_registry.report.terminal.console import plain
    from candor_registry.results import json_document
    from candor_registry.workflows.doctor import examine

    output = Output(json_target)
    chosen = output.compute(
        lambda: options.build_config(config=config, finding=(), model=model, candidates=candidates)
    )
    observations = []
    for each in examine(chosen, device):
        observations.append(each)
        state = plain(f"{each.state:8}", _STYLES[each.state])
        output.console.print(state + plain(f"{each.check}: {each.detail}"), soft_wrap=True)
    output.write_json(json_document({"checks": [asdict(each) for each in observations]}))
    return max(each.exit_code for each in observations)
