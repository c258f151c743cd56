"""An encoder's architecture before any training, as a source of its own."""

from dataclasses import dataclass, fields
from typing import Any, Self

from candor_registry._utils.digests import digest_of
from candor_registry.encoders.source import EncoderSource

REBUILDABLE = ("timm", "transformers", "open_clip")
"""Other models come as finished objects, without the constructor that initialises them."""


@dataclass(frozen=True, kw_only=True)
class UntrainedSource(EncoderSource):
    """It names a library of its own, so that no loader can hand back the trained weights."""

    trained: EncoderSource
    seed: int

    @classmethod
    def of(cls, source: EncoderSource, seed: int) -> Self:
        same: dict[str, Any] = {each.name: getattr(source, each.name) for each in fields(source)}
        same |= {"name": f"{source.name} with random weights", "library": "untrained"}
        return cls(**same, trained=source, seed=seed)

    @property
    def distribution(self) -> str:
        return self.trained.distribution

    @property
    def vectors_key(self) -> str:
        return digest_of(["random weights", self.seed, self.trained.vectors_key])
