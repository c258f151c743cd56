"""The table of encoder libraries and their abilities. Importing it does not import torch.

To add a library, write a module in this folder with ``load(source) -> Backbone``, and add a row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from candor_registry.encoders.backends import poolings
from candor_registry.encoders.settings import EncoderSettings, Pooling

CONFIG, OPEN_CLIP_CONFIG = "config.json", "open_clip_config.json"
_HUB_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "model.pth",
)


@dataclass(frozen=True)
class Backend:
    """How one library's encoders are recognised and loaded, and what can be done with them."""

    module: str | None
    """The module with its ``load``. None if the model takes paths and reads the files itself."""
    distribution: str
    """The installed package that does its preprocessing."""
    config: str | None = None
    """Its checkpoints' config file. None for a finished object that MLflow restores."""
    config_key: str | None = None
    """The key that tells its config from another library's of the same name."""
    weights: tuple[str, ...] = _HUB_WEIGHTS
    """The names that its weights' file can have, in order of preference."""
    saved_weights: str | None = None
    """The pattern of the weights' files in an MLflow model, if it has no checkpoint."""
    extra: str | None = None
    """The extra of candor-registry that installs it, if it is optional."""
    can_reinitialise: bool = False
    """Whether its ``load`` takes ``trained=False``, and then gives freshly initialised weights."""
    shares_passes: bool = False
    """Whether its `Backbone` has ``forward_poolings``, so that poolings share a forward pass."""
    other_poolings: Callable[[dict[str, Any]], tuple[Pooling, ...]] | None = None
    """Gives, from its config, the poolings whose vectors surely differ from the default's."""
    skips_unused_weights: bool = False
    """Whether the library ignores weights that do not fit, so that only ``load`` finds them."""
    runs_remote_code: bool = False
    """Whether its config can name code that comes with the checkpoint."""
    required_settings: tuple[str, ...] = ()
    refused_settings: tuple[str, ...] = ("timm_args", "crop")
    hint: str = "check that the checkpoint is complete and matches its config and settings"

    @property
    def loads_checkpoints(self) -> bool:
        """Whether its encoders are plain files, which can go to Ray and be loaded side by side."""
        return self.config is not None

    @property
    def takes_pixels(self) -> bool:
        return self.module is not None


# The names are part of the cache keys, so they never change.
BACKENDS = {
    "timm": Backend(
        "candor_registry.encoders.backends.timm_models",
        distribution="timm",
        config=CONFIG,
        config_key="architecture",
        can_reinitialise=True,
        shares_passes=True,
        other_poolings=poolings.of_timm,
        refused_settings=(),
        hint="check that the checkpoint is complete, and whether its model card needs timm_args",
    ),
    "transformers": Backend(
        "candor_registry.encoders.backends.transformers_models",
        distribution="transformers",
        config=CONFIG,
        config_key="model_type",
        can_reinitialise=True,
        shares_passes=True,
        other_poolings=poolings.of_transformers,
        skips_unused_weights=True,
        runs_remote_code=True,
    ),
    "open_clip": Backend(
        "candor_registry.encoders.backends.open_clip_models",
        distribution="open-clip-torch",
        config=OPEN_CLIP_CONFIG,
        weights=(
            "open_clip_model.safetensors",
            "open_clip_pytorch_model.safetensors",
            "open_clip_pytorch_model.bin",
        ),
        other_poolings=poolings.of_open_clip,
        extra="open-clip",
        can_reinitialise=True,
        shares_passes=True,
    ),
    "pytorch": Backend(
        "candor_registry.encoders.backends.pytorch_models",
        distribution="torchvision",
        saved_weights="data/*.pt[h2]",
        required_settings=("image_size", "mean", "std"),
        refused_settings=("timm_args", "trust_remote_code"),
        hint="check that its requirements are installed, and its image_size, mean and std",
    ),
    "pyfunc": Backend(
        None,
        distribution="mlflow",
        refused_settings=tuple(key for key in EncoderSettings.model_fields if key != "aggregate"),
        hint="check that its requirements are met",
    ),
}
