import os
import sys
from importlib.metadata import entry_points
from urllib.parse import urlparse

import click

from candor_registry.errors import InputError

_PREFIX = "candor+"


@click.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--backend-store-uri",
    envvar="MLFLOW_BACKEND_STORE_URI",
    default="sqlite:///mlflow.db",
    show_default=True,
    metavar="URI",
    help="The database.",
)
@click.option(
    "--registry-store-uri",
    envvar="MLFLOW_REGISTRY_STORE_URI",
    metavar="URI",
    help="The registry's database, if it is another one.",
)
@click.option(
    "--warn-only", is_flag=True, help="Log what the gate would refuse, and let the write through."
)
@click.argument("mlflow_options", nargs=-1, type=click.UNPROCESSED)
def server(
    backend_store_uri: str,
    registry_store_uri: str | None,
    warn_only: bool,
    mlflow_options: tuple[str, ...],
) -> None:
    """Run `mlflow server` with the gate inside.

    Other options, such as --host, --port and --app-name, pass through to MLflow.
    """
    from candor_mlflow.entry import check_mlflow_release
    from candor_registry.gate.schema.server_status import WARN_ONLY, warns_only
    from candor_registry.gate.signing.trust import Trust

    check_mlflow_release()
    backend = backend_store_uri.removeprefix(_PREFIX)
    registry = _PREFIX + (registry_store_uri or backend).removeprefix(_PREFIX)
    # MLflow would start without a registry on a scheme that it does not know.
    schemes = entry_points(group="mlflow.model_registry_store").names
    if urlparse(registry).scheme not in schemes or "://" not in registry:
        raise InputError(
            "The gate needs a SQL database. Give --backend-store-uri a sqlite://, postgresql://, "
            "mysql:// or mssql:// address."
        )
    if any(option.startswith("--registry-store-uri") for option in mlflow_options):
        raise InputError("--registry-store-uri after `--` would replace the gate. Put it before.")
    trust = Trust.from_environment()
    level = f"with {len(trust.keys)} trusted keys" if trust.keys else "without keys"
    click.echo(f"Starting MLflow with the CANDOR gate, {level}.", err=True)
    if warns_only() or warn_only:
        click.echo("It only warns: any client can promote a blocked version.", err=True)
        os.environ[WARN_ONLY] = "true"

    # Through the environment, so that a database password is not in the process list.
    os.environ.update(MLFLOW_BACKEND_STORE_URI=backend, MLFLOW_REGISTRY_STORE_URI=registry)
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *mlflow_options])
