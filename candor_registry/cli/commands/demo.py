import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import click

from candor_registry._utils.environment import temporary_env
from candor_registry.cli import options
from candor_registry.cli.options import DIR
from candor_registry.cli.output import Output, progress
from candor_registry.errors import InputError


@click.command()
@click.option(
    "--out", metavar="DIR", type=DIR, help="A new or empty folder. [default: a temporary one]"
)
@options.device_option
def demo(out: str | None, device: Any) -> int:
    """See one encoder promoted and one refused, with no set-up.

    It scores ResNet-18 and DINOv2-small on 160 of scikit-learn's digits, with one real and one
    synthetic finding, in a folder with its own registry. The first run downloads 135 MB of weights.
    """
    from candor_registry.report.terminal.console import say

    folder = Path(out or tempfile.mkdtemp(prefix="candor-demo-")).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Give --out a new one.")

    from candor_registry.config import Config
    from candor_registry.workflows.demo import STORY, write_demo
    from candor_registry.workflows.evaluate import run
    from candor_registry.workflows.request import Options

    page = folder / "report.html"
    output = Output(html=str(page))
    say(output.console, f"{STORY}\n")
    config = Config.load(write_demo(folder))
    database = f"sqlite:///{folder / 'mlflow.db'}"
    # The images are digits, so here they can be shown.
    report = output.report_request(str(page), pictures=True)
    chosen = Options(device=device, promote="champion", track=progress(), report=report)
    with temporary_env(_isolated(database)), chdir(folder):
        result = output.compute(lambda: run(config, chosen))
    say(output.console)
    exit_code = output.report(result)
    say(
        output.console,
        f"\nThe report is {page.as_uri()}\n"
        f"The data and candor.yaml are in {folder}. To see the result in the MLflow UI, "
        "run `mlflow server` with the gate inside:\n"
        f"  candor-registry server --backend-store-uri {shlex.quote(database)}\n"
        f"then open http://127.0.0.1:5000/#/models/{config.model}",
    )
    return exit_code


def _isolated(database: str) -> dict[str, str | None]:
    """Return an environment that hides the user's own registry, experiment and keys."""
    unset = (
        "CANDOR_SIGNING_KEY",
        "CANDOR_TRUSTED_KEYS",
        "MLFLOW_EXPERIMENT_ID",
        "MLFLOW_EXPERIMENT_NAME",
        "MLFLOW_WORKSPACE",
    )
    return {
        "MLFLOW_TRACKING_URI": database,
        "MLFLOW_REGISTRY_URI": database,
        **dict.fromkeys(unset),
    }
