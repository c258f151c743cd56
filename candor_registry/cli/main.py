"""The entry point. It turns every failure into a message and an exit code."""

import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from candor_registry._utils.environment import switch_off_telemetry
from candor_registry.cli.output import print_error, print_notice, record_usage_error
from candor_registry.cli.signals import INTERRUPTED, run_interruptibly
from candor_registry.errors import EXIT_BAD_INPUT, EXIT_FAULT, as_candor_error

_OBJECTS_PER_COLLECTION = 1_000_000
_COMMANDS = (
    "demo",
    "init",
    "validate",
    "register",
    "evaluate",
    "compare",
    "diagnose",
    "embed",
    "gate",
    "promote",
    "waive",
    "audit",
    "history",
    "dossier",
    "server",
    "keygen",
    "resign",
    "doctor",
    "cache",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (OSError, SystemExit) as error:
            # Neither a broken pipe nor a model's own code may choose the exit code.
            raise as_candor_error(error) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="candor-registry", prog_name="candor-registry")
def cli() -> None:
    """Score frozen image encoders with CANDOR and gate their promotion in MLflow.

    Exit codes: 0 passed, 1 blocked, 2 wrong input, 3 any other failure.
    """


# A command's module imports only click at the top, so that --help is quick.
for _name in _COMMANDS:
    cli.add_command(getattr(import_module(f"candor_registry.cli.commands.{_name}"), _name))


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print_notice(f"Warning: {self.format(record)}", "yellow")
        else:
            print_notice(self.format(record))


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line in this process, and return its exit code."""
    switch_off_telemetry()
    logger, handler = logging.getLogger("candor_registry"), _StderrHandler()
    logger.setLevel(logging.DEBUG if os.environ.get("CANDOR_DEBUG") else logging.INFO)
    logger.addHandler(handler)
    try:
        return int(cli.main(arguments, prog_name="candor-registry", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        record_usage_error(cli, arguments, error)
        return EXIT_BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        print_error(INTERRUPTED)
        return EXIT_FAULT
    except Exception as error:
        logger.debug("The cause:", exc_info=error)
        failure = as_candor_error(error)
        print_error(str(failure))
        return failure.exit_code
    finally:
        logger.removeHandler(handler)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # names may not fit the code page
    # The imports make a million objects that stay. Searching them for garbage, again and again
    # and once more on exit, takes about a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    code = run_interruptibly(run)
    if "triton" not in sys.modules:  # it would print what is frozen as its own leaks
        gc.freeze()
    sys.exit(code)
