"""A transformers checkpoint's own preprocessing, with the candidate's settings applied."""

import math
from collections.abc import Callable
from typing import Any

from PIL import Image

from candor_registry.encoders.byte_pixels import BytePixels
from candor_registry.encoders.preprocessing import Pixels, per_channel
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.errors import InputError

_SIZE_KEYS = ("height", "width", "shortest_edge", "longest_edge")


class ProcessorTransform:
    """Runs a transformers image processor on one image, at the candidate's size, mean and std."""

    def __init__(self, processor: Any, settings: EncoderSettings, channels: int) -> None:
        self._processor = processor
        # SigLIP 2's NaFlex models take a budget of patches instead of a size.
        self._takes_patches = getattr(processor, "max_num_patches", None) is not None
        self._works_on_tensors = hasattr(processor, "rescale_and_normalize")
        self._options: dict[str, Any] = {"return_tensors": "pt"}
        for name, values in (("image_mean", settings.mean), ("image_std", settings.std)):
            if values:
                self._options |= {name: list(per_channel(values, channels)), "do_normalize": True}
        if settings.image_size:
            self._options |= self._size_options(settings.image_size)

    def _size_options(self, side: int) -> dict[str, Any]:
        processor = self._processor
        if self._takes_patches:
            if side % processor.patch_size:
                raise InputError(f"image_size must be a multiple of {processor.patch_size}.")
            return {"max_num_patches": (side // processor.patch_size) ** 2}
        size = {key: processor.size.get(key) for key in _SIZE_KEYS if processor.size.get(key)}
        if not (getattr(processor, "do_center_crop", False) and processor.crop_size):
            return {"do_resize": True, "size": dict.fromkeys(size, side)}
        scale = side / processor.crop_size["height"]  # the crop keeps its share of the image
        return {
            "size": {key: round(value * scale) for key, value in size.items()},
            "crop_size": {"height": side, "width": side},
        }

    @property
    def size(self) -> tuple[int, int] | None:
        """The width and height that fill a NaFlex model's budget of patches. None for others."""
        if not self._takes_patches:
            return None
        patches = self._options.get("max_num_patches", self._processor.max_num_patches)
        side = math.isqrt(patches) * self._processor.patch_size
        return side, side

    def transform(self, image: Image.Image, **options: bool) -> Pixels:
        output = self._processor(image, **self._options | options)
        if self._takes_patches:
            return {name: tensor[0] for name, tensor in output.items()}
        return output.pixel_values[0]

    def normalise(self, image: Image.Image) -> Pixels:
        return self.transform(image, do_resize=False, do_center_crop=False)

    @property
    def crop(self) -> Callable[[Image.Image], BytePixels] | None:
        """The transform without its normalising. None for a model's own processor, or patches."""
        is_stock = type(self._processor).__module__.startswith("transformers.")
        return self._to_bytes if is_stock and not self._takes_patches else None

    def _to_bytes(self, image: Image.Image) -> BytePixels:
        # Only the processors that work on tensors can keep a grey image in one channel.
        stays_grey = image.mode == "L" and self._works_on_tensors
        switches = {"do_convert_rgb": False} if stays_grey else {}
        image = image if stays_grey else image.convert("RGB")
        pixels = self.transform(image, do_rescale=False, do_normalize=False, **switches)
        values: BytePixels = pixels.byte().contiguous().numpy()
        return values
