import logging
from collections import Counter

import click

from candor_registry.cli import options
from candor_registry.errors import pluralise

logger = logging.getLogger(__name__)


@click.command()
@options.models_option
def resign(models: tuple[str, ...]) -> None:
    """Verify what is stored and sign it with a new key.

    It signs policies, facts, records, waivers and histories with the key in CANDOR_SIGNING_KEY, and
    needs no data. What does not verify is listed and left untrusted.
    """
    from candor_registry.registry.client import open_registry
    from candor_registry.workflows import resign as workflow

    outcomes: Counter[str] = Counter()
    with open_registry() as registry:
        for each in workflow.resign(registry, models):
            outcomes[each.outcome] += 1
            if each.outcome == "unverified":
                logger.warning("Not signed: %s. %s", each.what, each.detail)
    click.echo(
        f"Signed {pluralise(outcomes['signed'], 'document')} with this key; "
        f"{outcomes['current']} had its signature already."
    )
    if outcomes["sealed"]:
        click.echo(f"Sealed the history of {pluralise(outcomes['sealed'], 'model')} with it.")
    if outcomes["needs_admin"]:
        click.echo(f"Left for an admin key: {outcomes['needs_admin']} (policies and waivers).")
    if outcomes["unverified"]:
        click.echo(
            f"Left untrusted, since no trusted key vouches for them: {outcomes['unverified']}."
        )
