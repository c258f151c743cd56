"""Read all pages of one of MLflow's searches."""

from collections.abc import Callable, Iterator
from typing import Any


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(page_token=token)
        yield from page
        if not (token := page.token):
            return
