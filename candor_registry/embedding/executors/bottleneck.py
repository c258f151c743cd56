"""After a long embedding, say what limited it and what would help."""

from collections.abc import Sequence
from dataclasses import dataclass

from candor_registry.encoders.settings import Precision

LONG_SECONDS = 30
_STARVED_FROM = 0.2


@dataclass
class Timing:
    """How a device spent the time in which it had a batch to do, in seconds."""

    device: str
    waiting: float = 0.0
    computing: float = 0.0


def describe_bottleneck(
    images: int, seconds: float, timings: Sequence[Timing], precisions: Sequence[Precision]
) -> str | None:
    """Return one line on what limited an embedding, or None if it was short or is not timed."""
    waiting = sum(each.waiting for each in timings)
    total = waiting + sum(each.computing for each in timings)
    if seconds < LONG_SECONDS or not total:
        return None
    rate = images / seconds
    start = f"Embedded {images:,} images at {rate:,.{0 if rate >= 10 else 1}f} a second."
    if waiting / total >= _STARVED_FROM:
        return (
            f"{start} Decoding was the limit: the encoder waited for images {waiting / total:.0%} "
            "of the time. More cores, smaller files or faster storage would help."
        )
    if timings[0].device == "cpu":
        advice = "A GPU would help, or more machines with --engine ray."
    elif "float32" in precisions:
        advice = "--precision float16 would help, though it moves the scores a little."
    else:
        advice = "More GPUs would help."
    return f"{start} The encoder was the limit: it seldom waited for images. {advice}"
