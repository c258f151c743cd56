from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output, print_error, progress


@click.command()
@options.model_option
@options.data_options
@click.option("--from", "origin", metavar="MODEL", help="Take this model's policy; needs no data.")
@click.option(
    "--admit",
    type=click.Choice(["any", "passing"]),
    help="passing refuses every new version that does not pass.",
)
@click.option("--rescore", is_flag=True, help="Score alias holders and passing versions again.")
@options.device_option
@click.option("--dry-run", is_flag=True, help="Show what would change, but write nothing.")
def register(
    origin: str | None, admit: str | None, rescore: bool, device: Any, dry_run: bool, **flags: Any
) -> int:
    """Set a model's policy: its findings, data and rule.

    It shows what changes for each version, starting with the blocked versions that would pass and
    the gated findings that are dropped. Read that with `--dry-run` before you loosen a policy. If
    you name findings, name all that you want to keep.

    `--rescore` keeps promotion and rollback working after the data changes. It scores the versions
    that hold an alias or a stage, those that passed, and those that a denied caveat of their last
    scoring blocks. It leaves alone a version that was never scored or whose files changed. Against
    a server with keys, it needs CANDOR_TRUSTED_KEYS.

    With `--from`, this model keeps its own `admit` and `free_aliases`. A config for another model
    cannot loosen them.
    """
    if origin is not None and flags["finding"]:
        raise click.UsageError("--from takes the other model's findings, so leave out --finding.")
    in_file = options.read_config(flags.pop("config"))
    config = options.with_flags(in_file, **flags)
    if origin is not None and in_file.model not in (None, config.model):
        # The file is another model's, and must not loosen this one.
        strict = {"admit": "passing"} if config.gate.admit == "passing" else {}
        config = config.model_copy(update={"gate": type(config.gate).model_validate(strict)})
    if admit:
        config = config.overridden({"gate": {"admit": admit}})
    from candor_registry.report.terminal.policy import print_registration
    from candor_registry.workflows import register as workflow

    chosen = workflow.RegisterOptions(progress(), origin, rescore, dry_run, device)
    output = Output()
    done, failures = output.compute(lambda: workflow.register(config, chosen))
    print_registration(output.console, done)
    for failure in failures:
        print_error(failure.message)
    return max((failure.exit_code for failure in failures), default=0)
