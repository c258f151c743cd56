"""The two analyses that embed again: with random weights, and with findings filled in."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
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
from candor_registry.embedding.aggregation import aggregate_cases
from candor_registry.embedding.embedder import Embedder
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import DataError, InputError
from candor_registry.metric.inputs import Floats, as_embeddings

logger = logging.getLogger(__name__)

MAX_ERASED = 500
Bag = tuple[ImageFile, ...]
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
    """One case's images with its finding erased, and with control regions erased if they fit."""

    row: int
    size: float
    """The share of the case's images that the finding covers."""
    erased: Bag
    control: Bag | None


def plan_erasures(dataset: Dataset, regions: Mapping[int, Region]) -> list[Erasure]:
    """Plan one finding's erasures, for one case of each patient, and check each region.

    ``regions`` go by their image's place in `Dataset.files`.
    """
    if not (regions and dataset.case_files):
        return []
    starts = np.cumsum([0, *map(len, dataset.case_files)])
    marked = np.unique(np.searchsorted(starts, list(regions), side="right") - 1)
    plan = []
    for row in one_per_patient(marked, dataset.patients, np.random.default_rng(SEED))[:MAX_ERASED]:
        files = enumerate(dataset.case_files[row], starts[row])
        erasure = _erase_case(int(row), [(file, regions.get(place)) for place, file in files])
        plan += [erasure] if erasure.size else []
    return plan


def _erase_case(row: int, files: Sequence[tuple[ImageFile, Region | None]]) -> Erasure:
    erased, control, covered = list[ImageFile](), list[ImageFile](), 0.0
    for file, region in files:
        if region and (mask := region.draw(file.load().size)).any():
            covered += float(mask.mean())
            erased.append(_erased(file, region, mask, control=False))
            if (other := _control_of(file, mask)) is not None:
                control.append(_erased(file, region, other, control=True))
        else:
            erased += file.parts
            control += file.parts
    all_fit = len(control) == len(erased)
    return Erasure(row, covered / len(erased), tuple(erased), tuple(control) if all_fit else None)


@dataclass(frozen=True)
class Reembedder:
    """Runs a candidate's encoder again, for the analyses that its vectors alone cannot give."""

    source: EncoderSource | None
    dataset: Dataset
    device: str
    track: ProgressTracker

    def _embed(self, source: EncoderSource, bags: Sequence[Bag]) -> NDArray[Any]:
        """Return a vector for each bag of images, pooled as the candidate's own were."""
        embedder = Embedder(list(chain.from_iterable(bags)), self.device, self.track)
        sizes = list(map(len, bags))
        return aggregate_cases(embedder.embed(source).vectors, sizes, source.settings.aggregate)

    def random_weights(
        self, findings: Mapping[str, ScoredFinding]
    ) -> dict[str, RandomWeightsScore]:
        """Score each finding with the same architecture before any training."""

        def undefined(reason: str) -> dict[str, RandomWeightsScore]:
            return dict.fromkeys(findings, RandomWeightsScore(reason=reason))

        source, data = self.source, self.dataset
        if source is None or data.case_images is None:
            return undefined(_NO_ENCODER)
        if not source.backend.can_reinitialise:
            return undefined(f"A {source.library} model does not say how it was initialised.")
        untrained = replace(source, name=f"{source.name} with random weights", random_seed=SEED)
        try:
            vectors = self._embed(untrained, data.case_images)
            as_embeddings(vectors, lambda index: f"row {data.rows[index]}")
        except InputError as error:
            return undefined(_as_reason(error, "With random weights"))
        again = scored_again(
            vectors, list(findings.values()), self.device, data.patients, data.sites
        )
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
        bags = [
            b for plan in plans.values() for each in plan for b in (each.erased, each.control) if b
        ]
        if not bags:
            return undefined("No masks or boxes are given. Add --masks or --boxes.")
        logger.info("Filling in findings and control regions.")
        try:
            embedded = as_embeddings(self._embed(self.source, bags), lambda _: "an erased image")
        except InputError as error:
            return undefined(_as_reason(error, "On erased images"))
        after = dict(zip(map(_digests, bags), embedded, strict=True))
        return {
            name: _retention(vectors, after, plans[name], finding.discordance)
            for name, finding in findings.items()
        }


def _digests(bag: Bag) -> tuple[str, ...]:
    return tuple(image.digest for image in bag)


def _as_reason(error: InputError, when: str) -> str:
    """Log the error, and return a reason to store. The error itself may name an image."""
    if isinstance(error, DataError):
        raise error
    logger.warning("%s", error)
    return f"{when}, the encoder gives no usable vectors."


def _retention(
    before: NDArray[Any],
    after: Mapping[tuple[str, ...], NDArray[Any]],
    plan: list[Erasure],
    discordance: Floats,
) -> ErasureRetention:
    if not plan:
        return ErasureRetention(reason="No positive image has a mask or a box.")

    def similarity(row: int, bag: Bag | None) -> float:
        return float(cosines(before[row][None], after[_digests(bag)][None])[0]) if bag else np.nan

    return erasure_retention(
        np.array([similarity(each.row, each.erased) for each in plan]),
        np.array([similarity(each.row, each.control) for each in plan]),
        np.array([each.size for each in plan]),
        discordance[[each.row for each in plan]],
    )
