"""Everything that needs a GPU: its tests, its results against the CPU's, and its two targets.

Usage: python -m benchmarks.gpu

It needs no network, no MLflow and no published weights, and is sized to end within 8 minutes.
Without a GPU it runs small on the CPU. That shows that it works, and no target is judged.
"""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from benchmarks.feeding import PICTURES, feeding, library_transforms, write_images
from benchmarks.scoring import study
from benchmarks.timing import holds, medians, seconds
from candor_registry._utils.devices import choose_device, full_precision
from candor_registry._utils.machine import usable_cores
from candor_registry._utils.progress import no_progress
from candor_registry.data.images.image_files import load_image
from candor_registry.data.images.inspection import inspect_images
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.encoder import Encoder
from candor_registry.metric.backends.torch_pass import torch_pass
from candor_registry.metric.discordance import discordances
from candor_registry.metric.score import aggregate_score

ROOT = Path(__file__).parents[1]
HAS_GPU = torch.cuda.is_available()
DEVICE = choose_device("cuda" if HAS_GPU else "cpu")
SCORED_ROWS, CHECKED_ROWS = (605_443, 20_000) if HAS_GPU else (2000, 1000)
ARCHITECTURE = "vit_small_patch16_224" if HAS_GPU else "test_vit"
KINDS = {
    "1,024 px PNGs": (1024, ".png", 4096 if HAS_GPU else 8),
    "256 px JPEGs": (256, ".jpg", 16_384 if HAS_GPU else 16),
}
PRECISIONS = ("float32", "float16")


def judged(*row: Any) -> bool:
    """Print a target's row, which counts only on a GPU."""
    if HAS_GPU:
        return holds(*row)
    print(f"{row[0]}: {row[1]}. {row[2]:.2f}, not judged without a GPU", flush=True)
    return True


def agrees(what: str, difference: float, tolerance: float) -> bool:
    verdict = "agree" if difference <= tolerance else "DIFFER"
    print(f"{what} on {DEVICE} and by the CPU's own path: {difference:.1e} apart, {verdict}")
    return difference <= tolerance


def run_tests() -> bool:
    """Run the GPU's tests, collecting only their files: the others import more than is needed."""
    tests = (ROOT / "tests").rglob("test_*.py")
    files = [str(f) for f in tests if re.search(rb"mark\.gpu|float32_pass", f.read_bytes())]
    arguments = ["-q", "-m", "gpu", *files]
    return not subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=ROOT).returncode


def arrays(rows: int, signal: float) -> tuple[Any, Any, Any, Any]:
    embeddings, findings, patients = study(rows, signal)
    return embeddings, np.array(list(findings.values()), float), patients, np.zeros_like(patients)


def check_scores() -> bool:
    studies = [arrays(CHECKED_ROWS, signal) for signal in (1.5, 8)]
    found = np.nan_to_num([discordances(*each, torch_pass([DEVICE])) for each in studies], nan=-1)
    expected = np.nan_to_num([discordances(*each) for each in studies], nan=-1)
    return agrees("Discordances", float(np.abs(found - expected).max()), 1e-9)


def time_scoring() -> bool:
    embeddings, labels, *groups = arrays(SCORED_ROWS, 1.5)
    points = torch.from_numpy(embeddings).to(DEVICE)

    def product(height: int, rows: int) -> None:
        with full_precision():
            for block in points[:rows].split(height):
                corner = torch.mm(block, points.T)[0, 0].clone()
        corner.item()  # waits for the device

    def score() -> None:
        per_image = discordances(embeddings, labels, *groups, torch_pass([DEVICE]))
        for each, finding in zip(per_image, labels, strict=True):
            aggregate_score(each, finding, *groups, 0.95)

    heights = (256, 512, 1024)
    best = heights[np.argmin(medians(*(partial(product, h, 8192) for h in heights), rounds=3))]
    bare, ours = seconds(partial(product, best, SCORED_ROWS)), seconds(score)
    figures = f"{ours:.2f} s, bare product {bare:.2f} s"
    return judged(f"Scoring {SCORED_ROWS:,} rows", figures, ours / bare, "at most", 2.5)


def encoder_on(device: torch.device, precision: Any) -> tuple[Encoder, torch.nn.Module]:
    """Return a transformer with seeded random weights, which cost what trained ones do."""
    torch.manual_seed(0)
    model = timm.create_model(ARCHITECTURE, num_classes=0, img_size=224)
    backbone = Backbone(model, model, library_transforms()["ResNet-18"][1])
    return Encoder(backbone, precision, device), model


def forward_rate(model: torch.nn.Module, precision: str) -> float:
    """Return the images a second of the forward pass alone, at its best batch size."""
    count, dtype = 1024 if HAS_GPU else 8, getattr(torch, precision)
    pixels = torch.rand(count, 3, 224, 224, device=DEVICE)

    def forward(size: int) -> None:
        mixed = torch.autocast(DEVICE.type, dtype, enabled=precision != "float32")
        with torch.inference_mode(), full_precision(), mixed:
            torch.cat([model(batch) for batch in pixels.split(size)]).cpu()

    return count / min(medians(*(partial(forward, size) for size in (64, 128, 256)), rounds=3))


def time_embedding(kind: str, files: list[Path]) -> list[bool]:
    preprocessor, met = library_transforms()["ResNet-18"][1], []
    # Decoding alone: one core's rate without our path around it, times the cores.
    few = inspect_images([f.name for f in files[:64]], files[0].parent, no_progress, decode=False)
    (alone,) = medians(lambda: [preprocessor.prepare(each.load()) for each in few], rounds=3)
    decoding = usable_cores() * len(few) / alone
    on_cpu = encoder_on(torch.device("cpu"), "float32")[0]
    expected = on_cpu.embed([preprocessor(load_image(file)) for file in files[:PICTURES]])
    expected = expected[np.arange(len(files)) % PICTURES]
    for precision in PRECISIONS if HAS_GPU else PRECISIONS[:1]:
        encoder, model = encoder_on(DEVICE, precision)
        forward = forward_rate(model, precision)
        with feeding(encoder, files) as embed:
            difference = np.abs(embed() - expected).max() / np.abs(expected).max()
            rate = len(files) / seconds(embed)
        what = f"{kind} in {precision}"
        figures = f"{rate:.0f} images/s, forward pass {forward:.0f}, decoding {decoding:.0f}"
        met += [
            agrees(f"Vectors of {what}", difference, 1e-4 if precision == "float32" else 0.02),
            judged(f"Embedding {what}", figures, rate / min(forward, decoding), "at least", 0.85),
        ]
    return met


def main() -> int:
    name = torch.cuda.get_device_name(DEVICE) if HAS_GPU else "no GPU"
    print(f"torch {torch.__version__}, {name}, {usable_cores()} cores.", flush=True)
    met = [run_tests(), check_scores(), time_scoring()]
    with tempfile.TemporaryDirectory() as scratch:
        for kind, form in KINDS.items():
            met += time_embedding(kind, write_images(Path(scratch), *form))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
