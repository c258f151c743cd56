"""What `cache info` and `cache prune` print."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.filesize import decimal

from candor_registry.errors import pluralise
from candor_registry.report.terminal.console import print_table, say

Items = Sequence[Mapping[str, Any]]


def _print_items(console: Console, items: Items) -> None:
    rows = [
        (
            item["what"],
            (item["revision"] or "")[:7],
            f"{item['images']:,}",
            decimal(item["bytes"]),
            item["last_used"][:10],
        )
        for item in items
    ]
    if rows:
        print_table(console, ("Content", "Revision", ">Images", ">Size", "Last used"), rows)
        say(console)


def print_contents(console: Console, folder: Path, items: Items) -> None:
    _print_items(console, items)
    size = decimal(sum(item["bytes"] for item in items)) if items else "nothing"
    say(console, f"The cache in {folder} holds {size}.")


def print_pruned(console: Console, items: Items, debris: Sequence[int], *, dry_run: bool) -> None:
    _print_items(console, items)
    if debris:
        say(console, f"Damaged or half-written: {pluralise(len(debris), 'file')}.")
    if items or debris:
        size = decimal(sum(debris) + sum(item["bytes"] for item in items))
        say(console, f"Dry run: {size} would be removed." if dry_run else f"Removed {size}.")
    else:
        say(console, "Nothing to remove. --older-than and --max-size remove good embeddings too.")
