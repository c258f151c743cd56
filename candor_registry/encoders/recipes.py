"""Built-in settings for medical foundation models."""

from functools import cache
from pathlib import Path

from candor_registry._utils.yaml_file import read_yaml
from candor_registry.encoders.settings import EncoderSettings


@cache
def recipes() -> dict[str, EncoderSettings]:
    entries = read_yaml(Path(__file__).with_suffix(".yaml"))
    return {name: EncoderSettings.model_validate(entry) for name, entry in entries.items()}


def with_recipe(repository: str, settings: EncoderSettings) -> EncoderSettings:
    """Return the repository's recipe with the user's settings laid over it."""
    for name, recipe in recipes().items():
        if name.casefold() == repository.casefold():
            timm_args = recipe.timm_args | settings.timm_args
            return EncoderSettings.model_validate(
                {**recipe.changed(), **settings.changed(), "timm_args": timm_args}
            )
    return settings
