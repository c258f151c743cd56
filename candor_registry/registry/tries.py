"""Read a model's tries into a counter, and store the counter's new ones."""

from contextlib import suppress

from candor_registry.gate.tries import PENDING, TryCounter, try_number
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.errors import ServerRefusedError
from candor_registry.registry.versions.lookup import last_record


def read_tries(registry: Registry, model: Model, counter: TryCounter, *, store: bool) -> None:
    """Count the model's tries, and then its versions from before tries were counted.

    With ``store``, those are stored at once, so that their writes never hold up a block.
    """
    counter.read(model.tags)
    stored = len(counter.numbers)
    for found in registry.search_versions(model.name):
        record = last_record(found.tags)
        if record and record.data == counter.data and not record.tries:
            counter.count(record.identity)
    if store and len(counter.numbers) > stored:
        store_tries(registry, model.name, counter)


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
