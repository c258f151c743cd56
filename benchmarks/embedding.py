"""Time the embedding loop against a stock DataLoader, and against the forward pass alone.

Usage: python -m benchmarks.embedding FOLDER_OF_IMAGES

Loading the model is never timed. Each of our runs starts with an empty cache.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import holds, seconds
from candor_registry._utils.devices import choose_device, full_precision
from candor_registry._utils.environment import temporary_env
from candor_registry._utils.machine import usable_cores
from candor_registry._utils.progress import Advance, no_progress
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import find_encoder

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
OVER_STOCK = {RESNET: 1.15, DINO: 1.0}
LARGE_IMAGES = {RESNET: 256, DINO: 128}
SMALL_IMAGES = {RESNET: None, DINO: 128}
ROUNDS = 3
PAPER_IMAGES, PAPER_ENCODERS = 605_443, 22


class Stock(Dataset[torch.Tensor]):
    """An encoder and its preprocessing, as the library's own documentation uses them."""

    def __init__(self, name: str, files: list[Path]) -> None:
        self.files, self.device = files, choose_device("auto")
        if name == RESNET:
            self.model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
            config = timm.data.resolve_model_data_config(self.model)
            self.transform = timm.data.create_transform(**config)
        else:
            self.model = transformers.AutoModel.from_pretrained(name)
            processor = transformers.AutoImageProcessor.from_pretrained(name)
            self.transform = partial(_first_pixels, processor)
        self.model.eval().to(self.device)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))

    def forward(self, batches: Any) -> None:
        with torch.inference_mode(), full_precision():
            for batch in batches:
                output = self.model(batch.to(self.device))
                getattr(output, "pooler_output", output).cpu()

    def loop(self, workers: int, batch: int) -> float:
        return seconds(partial(self.forward, DataLoader(self, batch, num_workers=workers)))


def _first_pixels(processor: Any, image: Image.Image) -> torch.Tensor:
    return processor(image, return_tensors="pt").pixel_values[0]


def ours(name: str, files: list[Path]) -> float:
    """Return the seconds that `Embedder` takes for the files, once the model is loaded."""
    started = []

    @contextmanager
    def track(description: str, total: int) -> Iterator[Advance]:
        started.append(time.perf_counter())
        yield lambda done: None

    with tempfile.TemporaryDirectory() as cache, temporary_env({"CANDOR_CACHE_DIR": cache}):
        images = inspect_images([f.name for f in files], files[0].parent, no_progress, decode=False)
        Embedder(images, track=track).embed(find_encoder(name, EncoderSettings()))
        return time.perf_counter() - started[0]


def rates(count: int, *works: Callable[[], float]) -> list[float]:
    """Return each work's median rate in images a second, over rounds that alternate them."""
    timings = [[work() for work in works] for _ in range(ROUNDS)]
    return [count / statistics.median(each) for each in zip(*timings, strict=True)]


def write_large(files: list[Path], folder: Path) -> list[Path]:
    """Write 1,024 px copies, with grain so that they compress as little as radiographs do."""
    rng = np.random.default_rng(0)
    for file in files:
        large = Image.open(file).convert("L").resize((1024, 1024), Image.Resampling.BICUBIC)
        grainy = np.clip(np.asarray(large) + rng.normal(0, 1.2, (1024, 1024)), 0, 255)
        Image.fromarray(grainy.astype(np.uint8)).save(folder / f"{file.stem}.png")
    return sorted(folder.iterdir())


def against_stock(name: str, files: list[Path]) -> tuple[bool, float]:
    """Return whether we beat the best-tuned DataLoader by the target, and our rate."""
    stock = Stock(name, files)
    stock.forward([stock[0][None]])
    counts = sorted({0, 1, usable_cores() // 2, usable_cores()})
    workers = min(counts, key=lambda count: stock.loop(count, 32))
    batch = min((4, 32), key=lambda size: stock.loop(workers, size))
    theirs, rate = rates(
        len(files), partial(stock.loop, workers, batch), partial(ours, name, files)
    )
    figures = f"{rate:.1f} images/s, DataLoader {theirs:.1f} ({workers} workers, batch {batch})"
    return holds(f"{name}, 1,024 px", figures, rate / theirs, "at least", OVER_STOCK[name]), rate


def against_forward(name: str, files: list[Path]) -> bool:
    """Return whether we keep up with the bare forward pass at its best layout and batch size."""
    stock = Stock(name, files)
    pixels = torch.stack([stock[index] for index in range(len(files))])

    def alone(layout: torch.memory_format, batch: int, count: int | None = None) -> float:
        stock.model.to(memory_format=layout)
        ready = pixels[:count].contiguous(memory_format=layout)
        return seconds(partial(stock.forward, ready.split(batch)))

    choices = [(f, b) for f in (torch.contiguous_format, torch.channels_last) for b in (4, 8, 32)]
    best = min(choices, key=lambda choice: min(alone(*choice, 64) for _ in range(2)))
    bare, rate = rates(len(files), partial(alone, *best), partial(ours, name, files))
    figures = f"{rate:.1f} images/s, forward pass alone {bare:.1f}"
    return holds(f"{name}, images as they are", figures, rate / bare, "at least", 0.9)


def main(folder: str) -> int:
    files, met = sorted(Path(folder).iterdir()), []
    print(f"On {choose_device('auto')}, with {usable_cores()} cores.")
    with tempfile.TemporaryDirectory() as scratch:
        large = write_large(files[: max(LARGE_IMAGES.values())], Path(scratch))
        for name, count in LARGE_IMAGES.items():
            holding, rate = against_stock(name, large[:count])
            met += [holding, against_forward(name, files[: SMALL_IMAGES[name]])]
            hours = PAPER_IMAGES * PAPER_ENCODERS / rate / 3600
            print(f"Estimate: {PAPER_ENCODERS} such on {PAPER_IMAGES:,} images take {hours:,.0f} h")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
