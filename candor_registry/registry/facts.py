"""Write facts to a registered model."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from candor_registry.errors import CandorError
from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.facts import Fact
from candor_registry.gate.signing.trust import Signer
from candor_registry.registry.client import Model, Registry

T = TypeVar("T")


def tried_twice(registry: Registry, write: Callable[[], T]) -> T:
    """Make a write that a block depends on, and make it again if it fails or loses a race."""
    with suppress(CandorError), registry.connection.translate_errors():
        return write()
    return write()


def write_fact(registry: Registry, signer: Signer, model: Model, fact: Fact) -> None:
    """Sign a fact and store it, in place of the one that the model was read with."""
    write_signed_fact(registry, model, facts.tag_of(fact), signer.dump(fact))


def write_signed_fact(registry: Registry, model: Model, key: str, text: str) -> None:
    """Store a fact's text, and then remove the parts of the one that it replaces."""
    wanted = tags.split_text(key, text)
    for tag, value in wanted.items():
        registry.client.set_registered_model_tag(model.name, tag, value)
    for tag in model.tags.keys() - wanted.keys():
        # Other parts may be those of a run that is writing now.
        if tags.is_part_in_use(model.tags, key, tag):
            registry.client.delete_registered_model_tag(model.name, tag)
