"""The base of everything that users write in a config."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def as_list(value: Any) -> Any:
    """Lets one item stand without brackets."""
    if value is None:
        return []
    return [value] if isinstance(value, str | int | float | Mapping) else value


Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def given(self) -> dict[str, Any]:
        """The settings that were written out, as opposed to defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}
