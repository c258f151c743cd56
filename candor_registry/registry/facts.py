"""Write facts and tries to a registered model."""

from contextlib import suppress

from candor_registry.gate.schema import facts, tags
from candor_registry.gate.schema.facts import Fact
from candor_registry.gate.signing.trust import Signer
from candor_registry.gate.tries import PENDING, TryCounter, try_number
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.errors import ServerRefusedError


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


def store_tries(registry: Registry, name: str, counter: TryCounter) -> None:
    """Store the tries that the counter has numbered in memory, and give it their final numbers.

    MLflow cannot count and write in one step. So a try is first written without a number, and then
    takes the count of all tries as its number. Of two runs at once, at least one sees the other.
    """

    def write(key: str, value: str) -> None:
        # The server refuses only if another run has just numbered the same encoder.
        with suppress(ServerRefusedError), registry.connection.translate_errors():
            registry.client.set_registered_model_tag(name, key, value)

    stored = registry.model(name).tags
    counted = [key for key, number in counter.numbers.items() if number]
    for key in counted:
        if try_number(stored.get(key)) is None:
            write(key, PENDING)
            stored = dict(registry.model(name).tags)
            if try_number(stored.get(key)) is None:
                tried = {key, *filter(counter.is_try, stored)}
                write(key, str(len(tried)))
                stored[key] = str(len(tried))
    counter.read(stored)
