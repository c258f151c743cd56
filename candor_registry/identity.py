"""What makes two candidates, records or versions the same encoder."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class EncoderIdentity:
    """An encoder's weights, and the settings that it is run with.

    They are apart because some facts, such as the training patients, belong to the weights alone.
    """

    weights: str | None
    """The Hub commit, or the digest of the files. None where it is unknown."""
    settings: Mapping[str, object]
    """Those that differ from the defaults."""

    def same_weights(self, other: "EncoderIdentity") -> bool:
        """Return whether both are known to have the same weights, under any settings."""
        return self.weights is not None and self.weights == other.weights

    def same_encoder(self, other: "EncoderIdentity") -> bool:
        """Return whether both are known to have the same weights and the same settings."""
        return self.same_weights(other) and self.settings == other.settings
