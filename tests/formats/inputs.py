"""What the samples were made from. No library writes these bytes, so they never change."""

import hashlib
import json
import math
import struct

IMAGES = 48
_SIDE = 8
_WIDTH = 8
_TENSORS = {
    "cls_token": [1, 1, _WIDTH],
    "pos_embed": [1, 5, _WIDTH],
    "patch_embed.proj.weight": [_WIDTH, 3, 4, 4],
    "patch_embed.proj.bias": [_WIDTH],
    "norm.weight": [_WIDTH],
    "norm.bias": [_WIDTH],
}


def _noise(seed, count):
    return hashlib.shake_128(str(seed).encode()).digest(count)


def write_data(folder):
    """Red shows in the images, and Hidden does not."""
    (folder / "images").mkdir()
    rows = ["path,patient_id,view,Red,Hidden"]
    for index in range(IMAGES):
        red, hidden = index % 3 == 0, index % 7 < 3
        base = (60 + 30 * red, 100, 60) * _SIDE**2
        pixels = bytes(a + b // 3 for a, b in zip(base, _noise(index, len(base)), strict=True))
        path = f"images/{index:02}.ppm"
        (folder / path).write_bytes(f"P6 {_SIDE} {_SIDE} 255\n".encode() + pixels)
        view = "AP" if index < IMAGES // 2 else "PA"
        rows.append(f"{path},p{min(index, IMAGES - 3)},{view},{red:d},{hidden:d}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")


def write_encoder(folder, seed="first"):
    """A timm vision transformer without blocks, with noise for weights."""
    folder.mkdir()
    config = {
        "architecture": "vit_tiny_patch16_224",
        "num_classes": 0,
        "model_args": {"img_size": _SIDE, "patch_size": 4, "embed_dim": _WIDTH, "depth": 0},
        "pretrained_cfg": {
            "input_size": [3, _SIDE, _SIDE],
            "crop_pct": 1.0,
            "interpolation": "bilinear",
            "mean": [0.5] * 3,
            "std": [0.5] * 3,
        },
    }
    (folder / "config.json").write_text(json.dumps(config))
    index, content = {}, b""
    for name, shape in _TENSORS.items():
        values = [byte / 128 - 1 for byte in _noise(seed + name, math.prod(shape))]
        span = [len(content), len(content) + 4 * len(values)]
        index[name] = {"dtype": "F32", "shape": shape, "data_offsets": span}
        content += struct.pack(f"<{len(values)}f", *values)
    header = json.dumps(index).encode()
    header += b" " * (-len(header) % 8)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + content)
