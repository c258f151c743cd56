"""A candidate's record, with the arrays behind it. The arrays are never stored or logged."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from candor_registry.gate.schema.record import Record
from candor_registry.metric.inputs import Floats


@dataclass(frozen=True, eq=False)
class Scored:
    record: Record
    vectors: NDArray[Any] = field(repr=False)
    """One for each image of the data set."""
    discordance: dict[str, Floats] = field(repr=False)
    """Per finding and image; NaN where the image takes no part."""

    def noting(self, **fields: Any) -> Self:
        """With these fields of the record set."""
        return replace(self, record=self.record.model_copy(update=fields))
