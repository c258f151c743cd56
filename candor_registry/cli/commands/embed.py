from pathlib import Path
from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output, progress
from candor_registry.errors import pluralise


@click.command()
@click.argument("candidate", required=False, type=options.FILE)
@click.option(
    "--out", metavar="FILE", type=options.FILE, required=True, help="The .parquet file to write."
)
@options.data_options
@options.settings_options
@options.device_option
@options.engine_option
def embed(candidate: str | None, out: str, device: Any, engine: Any, **flags: Any) -> None:
    """Write the vector of each case to a Parquet file.

    These are the vectors that `evaluate` scores, from the cache where it has them. It needs no
    findings, and logs nothing.
    """
    from candor_registry.report.terminal.console import say
    from candor_registry.workflows import embed as workflow
    from candor_registry.workflows.request import Options

    output, chosen = Output(), Options(device=device, engine=engine, track=progress())
    config = options.build_config(candidates=() if candidate is None else (candidate,), **flags)
    written = output.compute(lambda: workflow.embed(config, chosen, Path(out)))
    for note in written.notes:
        say(output.console, note, "dim")
    say(
        output.console,
        f"Wrote {out}: {pluralise(written.cases, 'vector')} of {written.dimensions:,} dimensions "
        f"from {written.label}, named by {' and '.join(written.keys)}.",
    )
