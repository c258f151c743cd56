import os
from pathlib import Path
from typing import Any

import click

from candor_registry.cli.options import DIR
from candor_registry.errors import InputError


@click.command()
@click.option("--out", required=True, metavar="DIR", type=DIR, help="Where to write the two files.")
@click.option(
    "--role",
    type=click.Choice(["admin", "score"]),
    default="admin",
    show_default=True,
    help="admin signs everything. score, the key for CI, signs only records.",
)
def keygen(out: str, role: Any) -> None:
    """Make a signing key: candor.key and candor.pub.

    It never overwrites a key.
    """
    from candor_registry.gate.signing.keys import PrivateKey

    private, public = Path(out, "candor.key"), Path(out, "candor.pub")
    if private.exists() or public.exists():
        raise InputError(f"{out} already holds a key, which is kept. Give --out another folder.")
    key = PrivateKey.generate(role)
    try:
        private.parent.mkdir(parents=True, exist_ok=True)
        with open(private, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{key.text()}\n")
        public.write_text(f"{key.public.text()}  # {key.public.id}\n")
    except OSError as error:
        raise InputError(f"The key cannot be written to {out}: {error.strerror}.") from error
    click.echo(
        f"Made {role} key {key.public.id}.\n"
        f"  {private}: keep it secret, and put it or its path in CANDOR_SIGNING_KEY.\n"
        f"  {public}: add its line to the file that CANDOR_TRUSTED_KEYS names on the server."
    )
