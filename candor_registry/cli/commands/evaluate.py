from pathlib import Path
from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output, progress


@click.command()
@options.candidates_argument
@options.model_option
@options.data_options
@options.settings_options
@options.device_option
@options.engine_option
@click.option(
    "--require",
    type=click.Choice(["all", "any"]),
    help="Which candidates must pass. [default: all; with --promote, any]",
)
@click.option("--promote", metavar="ALIAS", help="Set this alias on the best passing candidate.")
@click.option("--dry-run", is_flag=True, help="Judge by the stored policy, but write nothing.")
@click.option("--require-policy", is_flag=True, help="Fail if the model has no policy yet.")
@click.option("--store-weights", is_flag=True, help="Copy Hub weights into the version.")
@options.json_option
@options.junit_option
@options.markdown_option
@options.html_option
@click.option(
    "--per-case",
    metavar="FILE",
    type=options.FILE,
    help="Write each case's label and discordance as CSV.",
)
@options.pictures_option
@options.log_pictures_option
def evaluate(
    device: Any,
    engine: Any,
    require: Any,
    promote: str | None,
    dry_run: bool,
    require_policy: bool,
    store_weights: bool,
    json_target: str | None,
    junit: str | None,
    markdown: str | None,
    html: str | None,
    per_case: str | None,
    pictures: bool,
    log_pictures: bool,
    **flags: Any,
) -> int:
    """Score candidate encoders, log them, and give the verdict.

    A candidate is a Hub repository (`owner/name` or `owner/name@revision`), a folder with a saved
    model, a registered version (`models:/name/3`), or a file or folder of vectors. Unless `--model`
    or the config names a model, MLflow is not touched.

    If the model has no policy yet, this run sets it. After that, findings and rules that you leave
    out come from the policy. A config or data that differ from it are an error, which gives the
    `register` command that makes the change and keeps every gated finding.

    If one candidate ends in an error, the others are still scored and logged, nothing is promoted,
    and the exit code is 2 or 3. A candidate that names nothing, such as a file of an unknown kind,
    is reported before the data is read.
    """
    output = Output(json_target, is_verdict=True, junit=junit, markdown=markdown, html=html)
    config = output.compute(lambda: options.build_config(**flags))
    report = output.compute(lambda: output.report_request(html, pictures, log_pictures))
    from candor_registry.workflows.evaluate import run
    from candor_registry.workflows.per_case import PerCaseFile
    from candor_registry.workflows.request import Options

    add_cases = None
    if per_case is not None:
        add_cases = output.compute(lambda: PerCaseFile(Path(per_case), config)).add
    keywords = device, require, promote, dry_run, require_policy, store_weights, engine
    chosen = Options(*keywords, progress(), report, options.data_flags(flags))
    return output.report(output.compute(lambda: run(config, chosen, add_cases)))
