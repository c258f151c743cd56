"""The flags of the HTML report."""

from functools import partial
from typing import TYPE_CHECKING

import click

from candor_registry.cli.completion import FILE
from candor_registry.cli.output import Output
from candor_registry.errors import InputError

if TYPE_CHECKING:
    from candor_registry.workflows.reporting import ReportRequest

html_option = click.option(
    "--html", metavar="FILE", type=FILE, help="Write a report that works offline."
)
pictures_option = click.option(
    "--pictures", is_flag=True, help="Show the twins' images in the report of --html."
)
log_pictures_option = click.option(
    "--log-pictures", is_flag=True, help="Show the twins' images in the report in MLflow."
)


def report_request(
    output: Output, html: str | None, pictures: bool, log_pictures: bool = False
) -> "ReportRequest":
    if pictures and html is None:
        raise InputError("--pictures is for the report of --html. Add --html FILE.")
    from candor_registry.workflows.reporting import ReportRequest

    save = None if html is None else partial(output.prepare, "html")
    return ReportRequest(save, pictures, log_pictures)
