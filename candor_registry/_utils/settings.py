"""The base of everything that users write in a config."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def as_list(value: Any) -> Any:
    """Wrap a single item in a tuple, so that a config may leave out the brackets."""
    if value is None:
        return ()
    if isinstance(value, list):
        return tuple(value)  # stored documents are read strictly, and then a list is no tuple
    return (value,) if isinstance(value, str | int | float | Mapping) else value


def _as_day(value: Any) -> date:
    """Read a date; a year or month means its middle. pydantic would read 2023 as seconds."""
    match = re.fullmatch(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?", str(value).strip())
    if match is None:
        raise ValueError(f"write a date as 2023-04-14, 2023-04 or 2023, not {str(value)[:60]!r}")
    year, month, day = match.groups()
    return date(int(year), int(month or 7), int(day or (15 if month else 1)))


Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Day = Annotated[date, BeforeValidator(_as_day)]


class Settings(BaseModel):
    """A section of the config: immutable, and with no unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def given(self) -> dict[str, Any]:
        """Return the settings that were written out, as opposed to defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}
