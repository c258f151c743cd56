"""Work that is only for people to look at, and so must never change a verdict."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from candor_registry.errors import as_candor_error

logger = logging.getLogger(__name__)


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """Turn any failure of the block into a warning. ``what`` follows "Could not"."""
    try:
        yield
    except Exception as error:
        logger.debug("The cause:", exc_info=error)
        logger.warning("Could not %s; the verdict stands. %s", what, as_candor_error(error))
