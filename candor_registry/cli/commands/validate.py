from pathlib import Path
from typing import Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output, progress


@click.command()
@options.data_options
@options.json_option
@click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the checks as a page, with the failures first.",
)
@click.option("--no-images", is_flag=True, help="Check the labels alone.")
def validate(json_target: str | None, html: Path | None, no_images: bool, **flags: Any) -> None:
    """Check the labels and decode every image.

    It shows each finding's prevalence and usable patients, which cells count as positive, negative
    and unknown, and what is left out. It loads no encoder and does not touch MLflow.

    With `--no-images`, `skip: bad_image` and DICOM headers are not applied, and a note says so. The
    page of `--html` is also written when checks fail.
    """
    from candor_registry.report.html.validation import ValidationPage
    from candor_registry.report.terminal.validation import print_validation, validation_document
    from candor_registry.workflows import validate as workflow

    output = Output(json_target)
    page = output.compute(lambda: ValidationPage(html) if html else None)
    on_checked = page.add_checks if page else None
    config = output.compute(lambda: options.build_config(**flags))
    policy, dataset = output.compute(
        lambda: workflow.validate(config, progress(), on_checked, labels_only=no_images)
    )
    coverage = workflow.coverage_of(dataset)
    by_set = {name: workflow.coverage_of(part) for name, part in dataset.test_sets.items()}
    if page:
        output.compute(lambda: page.finish(policy, coverage, dataset, by_set))
    print_validation(output.console, policy, coverage, dataset, by_set)
    output.write_json(validation_document(policy, coverage, dataset, by_set))
