"""Facts: what is known of an encoder on one data set, kept apart from the versions that hold it.

A fact is a tag of the registered model that found it out. Its key is made from digests, so that
one look-up finds it in every model.
"""

from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, Field

from candor_registry._utils.digests import digest_of
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import Count, Document
from candor_registry.gate.schema.record import LATEST, Record, TrainingCheck
from candor_registry.identity import EncoderIdentity

SCORES = f"{tags.FACT}.scores"
TRAINING = f"{tags.FACT}.training"
TRY = f"{tags.FACT}.try"


class TrainingFact(Document):
    """How many patients of the ``data`` were on the last training list given for ``weights``."""

    kind = "training check"

    weights: str
    data: str | None
    overlap: Count
    checked_at: Annotated[AwareDatetime, Field(lt=LATEST)]

    @property
    def check(self) -> TrainingCheck:
        """The same count, as a record holds it."""
        return TrainingCheck(overlap=self.overlap, data=self.data)


Fact = Record | TrainingFact
"""An encoder's newest scores, as a record without files, or the training check of its weights."""


def _short(*values: object) -> str:
    return digest_of(values)[:16]


def scores_tag(identity: EncoderIdentity, data: str | None) -> str:
    return f"{SCORES}.{_short(identity.weights, identity.settings, data)}"


def training_prefix(weights: str) -> str:
    """Return what the training facts of these weights are under, whatever the data."""
    return f"{TRAINING}.{_short(weights)}"


def training_tag(weights: str, data: str | None) -> str:
    return f"{training_prefix(weights)}-{_short(data)}"


def try_prefix(data: str | None) -> str:
    """Return what the keys of all tries on this data start with."""
    return f"{TRY}.{_short(data)}-"


def try_tag(identity: EncoderIdentity, data: str | None) -> str:
    return try_prefix(data) + _short(identity.weights, identity.settings)


def tag_of(fact: Fact) -> str:
    if isinstance(fact, Record):
        return scores_tag(fact.identity, fact.data)
    return training_tag(fact.weights, fact.data)


def time_of(fact: Fact) -> datetime:
    return fact.scored_at if isinstance(fact, Record) else fact.checked_at


def main_tag(key: str) -> str:
    """Return the key of the fact that this tag holds, or holds a part of."""
    return ".".join(key.split(".")[:4])
