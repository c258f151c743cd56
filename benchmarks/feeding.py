"""The GPU's feeding path with an encoder that does nothing, against a stock DataLoader.

Usage: python -m benchmarks.feeding

It runs on the CPU, which then does the device's normalising too. Starting the processes is not
timed, for either side.
"""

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
from torch.utils.data import DataLoader, Dataset, default_collate

from benchmarks.timing import holds, medians
from candor_registry._utils.machine import usable_cores
from candor_registry._utils.progress import no_progress
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.executors.device_worker import DeviceWorker, open_device_workers
from candor_registry.embedding.executors.scheduler import run_jobs
from candor_registry.embedding.job import EmbeddingJob
from candor_registry.encoders.backends.transformers_processors import ProcessorTransform
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.encoder import Encoder
from candor_registry.encoders.preprocessing import Preprocessor
from candor_registry.encoders.settings import EncoderSettings

BATCH = 128
KINDS = {"1,024 px PNGs": (1024, ".png", 256), "256 px JPEGs": (256, ".jpg", 1536)}
PICTURES = 7
"""The files show this many different pictures, in turn."""
ROUNDS = 3


def write_images(folder: Path, side: int, suffix: str, count: int) -> list[Path]:
    """Write smooth grey images with grain, which compress about as little as radiographs do."""
    rng, folder = np.random.default_rng(0), folder / suffix[1:]
    folder.mkdir()
    contents = []
    for _ in range(PICTURES):
        shapes = Image.fromarray(rng.integers(0, 256, (12, 12), np.uint8)).resize((side, side), 3)
        pixels = np.clip(np.asarray(shapes) + rng.normal(0, 1.2, (side, side)), 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(draft := folder / f"0{suffix}", quality=90)
        contents.append(draft.read_bytes())
    files = [folder / f"{number}{suffix}" for number in range(count)]
    for number, file in enumerate(files):  # decoders ignore the last bytes, which tell them apart
        file.write_bytes(contents[number % PICTURES] + b"%d" % number)
    return files


def library_transforms() -> dict[str, tuple[Callable[[Image.Image], Any], Preprocessor]]:
    """Return the published preprocessing of two encoders, as their libraries and as we run it."""
    resnet = timm.data.create_transform(224, interpolation="bicubic", crop_pct=0.95)
    sizes = {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}
    dino = ProcessorTransform(transformers.BitImageProcessor(**sizes), EncoderSettings(), 3)
    return {
        "ResNet-18": (resnet, Preprocessor(resnet, resnet)),
        "DINOv2": (dino.transform, Preprocessor(dino.transform, dino.normalise, crop=dino.crop)),
    }


class Files(Dataset[torch.Tensor]):
    def __init__(self, files: list[Path], transform: Callable[[Image.Image], Any]) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.files[index]).convert("RGB"))


class IdleEncoder(Encoder):
    """Gives a corner of its input, in a GPU's batches, and counts the device's CPU seconds."""

    batch_size, device_seconds = BATCH, 0.0

    def __init__(self, preprocessor: Preprocessor, device: str = "cpu") -> None:
        backbone = Backbone(torch.nn.Identity(), lambda pixels: pixels[:, 0, 0, :4], preprocessor)
        super().__init__(backbone, "float32", torch.device(device))

    def run(self, staged: Any) -> Any:
        started = time.thread_time()
        vectors = super().run(staged)
        self.device_seconds += time.thread_time() - started
        return vectors


@contextmanager
def feeding(encoder: Encoder, files: list[Path]) -> Iterator[Callable[[], Any]]:
    """Start a process for each core, and yield a function that embeds all the files anew."""
    images = inspect_images([f.name for f in files], files[0].parent, no_progress, decode=False)

    def embed(workers: list[DeviceWorker]) -> Any:
        job = EmbeddingJob("benchmark", "float32", images, None)
        run_jobs([job], images, ("", workers), no_progress)
        return job.vectors()

    with open_device_workers([{0: encoder}], processes=usable_cores()) as workers:
        yield partial(embed, workers)


def collating_ms() -> float:
    """Return the cost of an image on the staging thread, where it comes as float32."""
    batch = list(torch.rand(BATCH, 3, 224, 224))
    return 1000 * medians(partial(default_collate, batch), rounds=9)[0] / BATCH


def measure(name: str, files: list[Path], stock: Any, preprocessor: Preprocessor) -> list[bool]:
    cores, encoder = usable_cores(), IdleEncoder(preprocessor)
    loaders = [
        DataLoader(Files(files, stock), 32, num_workers=n, persistent_workers=True)
        for n in sorted({cores * 3 // 4 or 1, cores, cores + 1})
    ]
    drains = [lambda loader=loader: sum(map(len, loader)) for loader in loaders]
    medians(*drains, rounds=1)  # starts their workers
    best = int(np.argmin(medians(*drains, rounds=1)))
    with feeding(encoder, files) as ours:
        theirs, own = medians(drains[best], ours, rounds=ROUNDS)
        started, encoder.device_seconds = time.process_time(), 0
        ours()
        main_ms = 1000 * (time.process_time() - started - encoder.device_seconds) / len(files)
    rates = f"{len(files) / own:.0f} images/s, DataLoader {len(files) / theirs:.0f}"
    rates += f" ({loaders[best].num_workers} workers)"
    before = collating_ms()
    costs = f"{main_ms:.3f} ms an image, collating float32 {before:.3f} ms"
    return [
        holds(f"Feeding {name}", rates, theirs / own, "at least", 1.3),
        holds("  In the main process", costs, main_ms / before, "at most", 0.25),
    ]


def main() -> int:
    torch.set_num_threads(1)  # so that the device's share is on one thread, which can be timed
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        for kind, form in KINDS.items():
            files = write_images(Path(scratch), *form)
            for name, transforms in library_transforms().items():
                met += measure(f"{name}, {kind}", files, *transforms)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
