from typing import Any

import click

from candor_registry.cli import files, options
from candor_registry.cli.options import FILE
from candor_registry.cli.output import Output, print_error, progress
from candor_registry.errors import EXIT_PASSED


@click.command()
@options.candidates_argument
@options.model_option
@options.data_options
@options.settings_options
@click.option(
    "--boxes", metavar="FILE", type=FILE, help="A table of path, finding, x, y, w, h, for erasure."
)
@click.option("--masks", metavar="COLUMN", help="Mask paths. [default: mask_{finding}]")
@click.option(
    "--only",
    metavar="NAME",
    multiple=True,
    help="Explain this finding alone; all are still scored. Repeatable.",
)
@click.option(
    "--no-random-weights", is_flag=True, help="Skip the analysis that embeds every image again."
)
@options.device_option
@options.engine_option
@click.option("--dry-run", is_flag=True, help="Log nothing.")
@options.json_option
@click.option(
    "--html", "html_file", metavar="FILE", type=FILE, help="Write the diagnosis as one page."
)
def diagnose(
    only: tuple[str, ...],
    no_random_weights: bool,
    device: Any,
    engine: Any,
    dry_run: bool,
    json_target: str | None,
    html_file: str | None,
    **flags: Any,
) -> int:
    """Explain a score, and say what to do about it.

    It takes the inputs of `evaluate`, and adds its analyses to each candidate's run. It changes
    no verdict, and exits with 0 for a blocked candidate too.
    """
    output = Output(json_target, html=html_file)
    from candor_registry.report.html.diagnosis import diagnosis_page
    from candor_registry.report.terminal.diagnosis import print_diagnosis
    from candor_registry.workflows import diagnose as workflow
    from candor_registry.workflows.request import Options

    config = output.compute(lambda: options.build_config(**flags))
    typed = options.data_flags(flags)
    chosen = Options(device=device, engine=engine, dry_run=dry_run, track=progress(), flags=typed)
    diagnosed = output.compute(
        lambda: workflow.diagnose(config, chosen, only=only, random_weights=not no_random_weights)
    )
    if any(each.diagnoses or not each.result.error for each in diagnosed.candidates):
        print_diagnosis(output.console, diagnosed)
    failures = [each.result.error for each in diagnosed.candidates if each.result.error]
    for message in dict.fromkeys(failure.message for failure in failures):
        print_error(message)
    output.write_json(diagnosed.to_dict())
    if html_file is not None:
        files.write("html", html_file, diagnosis_page(diagnosed))
    return max((failure.exit_code for failure in failures), default=EXIT_PASSED)
