"""The two analyses that embed again: with random weights, and with findings filled in."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from candor_registry._utils.digests import digest_of
from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.labels.regions import Region
from candor_registry.diagnostics.base import SEED, Flags, ScoredFinding, one_per_patient
from candor_registry.diagnostics.controls import (
    RandomWeightsScore,
    random_weights_score,
    scored_again,
)
from candor_registry.diagnostics.erasure import (
    FILLING_RULE,
    ErasureRetention,
    control_region,
    cosines,
    erasure_retention,
    filled,
)
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import DataError, InputError
from candor_registry.metric.inputs import Floats, as_embeddings

logger = logging.getLogger(__name__)

MAX_ERASED = 500
_NO_ENCODER = "Ready-made embeddings come without an encoder to run."


@dataclass(frozen=True, slots=True, kw_only=True)
class _ErasedImage(ImageFile):
    """An image with a region filled in. Its own digest keeps it apart in the cache."""

    original: ImageFile
    region: Region = field(compare=False)
    control: bool

    def load(self) -> Image.Image:
        picture = self.original.load().convert("RGB")
        mask: Flags | None = self.region.draw(picture.size)
        if self.control and mask is not None:
            mask = _control_of(self.original, mask)
        assert mask is not None
        return Image.fromarray(filled(np.asarray(picture), mask))


def _control_of(image: ImageFile, region: Flags) -> Flags | None:
    return control_region(region, int(image.digest[:16], 16))


def _erased(image: ImageFile, region: Region, mask: Flags, *, control: bool) -> ImageFile:
    place = hashlib.sha256(np.packbits(mask).tobytes()).hexdigest()
    digest = digest_of(["erased", FILLING_RULE, image.digest, place])
    return _ErasedImage(
        image.name, image.path, digest, original=image, region=region, control=control
    )


@dataclass(frozen=True)
class Erasure:
    """One image with its finding erased, and with a control region erased if one fits."""

    row: int
    size: float
    """The share of the image that the finding covers."""
    erased: ImageFile
    control: ImageFile | None


def plan_erasures(dataset: Dataset, regions: Mapping[int, Region]) -> list[Erasure]:
    """Plan one finding's erasures, for one image of each patient, and check each region."""
    rng, plan = np.random.default_rng(SEED), []
    rows = one_per_patient(np.array(sorted(regions), np.intp), dataset.patients, rng)
    for row in rows[:MAX_ERASED]:
        assert dataset.images is not None
        image, region = dataset.images[row], regions[row]
        mask = region.draw(image.load().size)
        if mask.any():
            other = _control_of(image, mask)
            control = None if other is None else _erased(image, region, other, control=True)
            erased = _erased(image, region, mask, control=False)
            plan.append(Erasure(int(row), float(mask.mean()), erased, control))
    return plan


@dataclass(frozen=True)
class Reembedder:
    """Runs a candidate's encoder again, for the analyses that its vectors alone cannot give."""

    source: EncoderSource | None
    dataset: Dataset
    device: str
    track: ProgressTracker

    def _embed(self, source: EncoderSource, images: Sequence[ImageFile]) -> NDArray[Any]:
        return Embedder(images, self.device, self.track).embed(source).vectors

    def random_weights(
        self, findings: Mapping[str, ScoredFinding]
    ) -> dict[str, RandomWeightsScore]:
        """Score each finding with the same architecture before any training."""

        def undefined(reason: str) -> dict[str, RandomWeightsScore]:
            return dict.fromkeys(findings, RandomWeightsScore(reason=reason))

        source, data = self.source, self.dataset
        if source is None or data.images is None:
            return undefined(_NO_ENCODER)
        if not source.backend.can_reinitialise:
            return undefined(f"A {source.library} model does not say how it was initialised.")
        untrained = replace(source, name=f"{source.name} with random weights", random_seed=SEED)
        try:
            vectors = self._embed(untrained, data.images)
            as_embeddings(vectors, lambda index: f"row {data.rows[index]}")
        except InputError as error:
            return undefined(_as_reason(error, "With random weights"))
        again = scored_again(vectors, list(findings.values()), data.patients, data.sites)
        return {
            name: random_weights_score(finding, random)
            for (name, finding), random in zip(findings.items(), again, strict=True)
        }

    def erasure(
        self,
        vectors: NDArray[Any],
        plans: Mapping[str, list[Erasure]],
        findings: Mapping[str, ScoredFinding],
    ) -> dict[str, ErasureRetention]:
        """Measure how much each finding's vectors change when the finding is filled in."""

        def undefined(reason: str) -> dict[str, ErasureRetention]:
            return dict.fromkeys(findings, ErasureRetention(reason=reason))

        if self.source is None:
            return undefined(_NO_ENCODER)
        if not self.source.backend.takes_pixels:
            # The change could come from its decoding of another format, and not from the erasure.
            model = f"A {self.source.library} model"
            return undefined(f"{model} reads the files itself, so its pixels cannot be edited.")
        images = [
            i for plan in plans.values() for each in plan for i in (each.erased, each.control) if i
        ]
        if not images:
            return undefined("No masks or boxes are given. Add --masks or --boxes.")
        logger.info("Filling in findings and control regions.")
        try:
            embedded = as_embeddings(self._embed(self.source, images), lambda _: "an erased image")
        except InputError as error:
            return undefined(_as_reason(error, "On erased images"))
        after = {image.digest: vector for image, vector in zip(images, embedded, strict=True)}
        return {
            name: _retention(vectors, after, plans[name], finding.discordance)
            for name, finding in findings.items()
        }


def _as_reason(error: InputError, when: str) -> str:
    """Log the error, and return a reason to store. The error itself may name an image."""
    if isinstance(error, DataError):
        raise error
    logger.warning("%s", error)
    return f"{when}, the encoder gives no usable vectors."


def _retention(
    before: NDArray[Any],
    after: Mapping[str, NDArray[Any]],
    plan: list[Erasure],
    discordance: Floats,
) -> ErasureRetention:
    if not plan:
        return ErasureRetention(reason="No positive image has a mask or a box.")

    def similarity(row: int, image: ImageFile | None) -> float:
        return float(cosines(before[row][None], after[image.digest][None])[0]) if image else np.nan

    return erasure_retention(
        np.array([similarity(each.row, each.erased) for each in plan]),
        np.array([similarity(each.row, each.control) for each in plan]),
        np.array([each.size for each in plan]),
        discordance[[each.row for each in plan]],
    )
