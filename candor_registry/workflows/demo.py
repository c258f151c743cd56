"""`demo`: a small data set and a config on which one encoder passes and one is blocked."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits

MODEL = "demo-encoder"

STORY = """\
The images are handwritten digits from scikit-learn (Alpaydin and Kaynak, UCI), enlarged.
  Zero        is a real label, made rare by sampling.
  EdgeLesion  is synthetic: a mark drawn along the top edge of random images.
  The patient ids are synthetic too.
The encoders are real and so are their scores. DINOv2's own preprocessing crops 6% off each
edge, and ResNet-18's under 3%, so only one of them gets to see the lesion."""

_CONFIG = f"""\
model: {MODEL}
data:
  labels: labels.csv
  patient: patient_id
findings: [Zero, EdgeLesion]
candidates:
  - timm/resnet18.a1_in1k
  - facebook/dinov2-small
  # Without its crop, DINOv2 sees the whole image:
  # - {{encoder: facebook/dinov2-small, resize: full}}
"""

_IMAGES = 160
_POSITIVES = 15
_SIZE = 256


def write_demo(folder: Path) -> Path:
    """Write the images, the labels and the config, and return the config's path."""
    digits, rng = load_digits(), np.random.default_rng(0)
    zeros = np.flatnonzero(digits.target == 0)[:_POSITIVES]
    others = np.flatnonzero(digits.target != 0)[: _IMAGES - _POSITIVES]
    lesions = rng.permutation(_IMAGES) < _POSITIVES
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "patient_id", "Zero", "EdgeLesion"])
        for row, digit in enumerate(np.sort([*zeros, *others])):
            pixels = (digits.images[digit] * 255 / 16).astype(np.uint8)
            image = Image.new("L", (_SIZE, _SIZE))
            image.paste(
                Image.fromarray(pixels).resize((160, 160), Image.Resampling.BICUBIC), (48, 48)
            )
            if lesions[row]:
                for left in range(16, _SIZE - 16, 16):
                    ImageDraw.Draw(image).ellipse((left, 5, left + 9, 14), fill=255)
            path = f"images/{row:03}.png"
            image.save(folder / path)
            table.writerow([path, f"P{row:03}", int(digit in zeros), int(lesions[row])])
    config = folder / "candor.yaml"
    config.write_text(_CONFIG, encoding="utf-8")
    return config
