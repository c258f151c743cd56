import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from candor_registry.cli import options
from candor_registry.cli.output import Output

if TYPE_CHECKING:
    from candor_registry.embedding.cache.prune import CacheEntry

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    # A bare number is refused: 10, meant as GB, would empty the cache.
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)b", text.strip().lower())):
        raise click.BadParameter("give a size with its unit, such as 500MB or 20GB")
    return int(float(match[1]) * _UNITS[match[2]])


def _described(item: "CacheEntry") -> dict[str, Any]:
    used = datetime.fromtimestamp(item.last_used, UTC).isoformat(timespec="seconds")
    fields = {"what": item.what, "revision": item.revision, "images": item.images}
    return {**fields, "bytes": item.size, "last_used": used}


@click.group()
def cache() -> None:
    """Show or shrink the cache of embeddings."""


@cache.command()
@options.json_option
def info(json_target: str | None) -> None:
    """List what the cache holds."""
    from candor_registry._utils.cache_files import cache_folder
    from candor_registry.embedding.cache.prune import list_entries
    from candor_registry.report.terminal.cache import print_contents
    from candor_registry.results import json_document

    output = Output(json_target)
    items = [_described(item) for item in output.compute(list_entries)]
    print_contents(output.console, cache_folder(), items)
    output.write_json(json_document({"folder": str(cache_folder()), "items": items}))


@cache.command()
@click.option(
    "--older-than",
    metavar="DAYS",
    type=click.IntRange(min=0),
    help="Also remove what has not been used for this long.",
)
@click.option(
    "--max-size",
    metavar="SIZE",
    callback=_size,
    help="Also remove the least recently used until the rest fit, such as in 20GB.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def prune(older_than: int | None, max_size: int | None, dry_run: bool) -> None:
    """Remove damaged and half-written files. Good embeddings go only with an option."""
    from candor_registry.embedding.cache import prune
    from candor_registry.report.terminal.cache import print_pruned

    items = prune.list_entries()
    going = prune.entries_to_evict(items, older_than, max_size)
    debris = dict(prune.damaged_files([item for item in items if item not in going]))
    if not dry_run:
        prune.remove([*debris, *(file for item in going for file in item.files)])
    removed = [_described(item) for item in going]
    print_pruned(Output().console, removed, list(debris.values()), dry_run=dry_run)
