"""Where a candidate's vectors come from. Each kind of candidate is one class here."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol, Self

from candor_registry._utils.digests import file_digest
from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.dataset import Dataset
from candor_registry.data.sources.downloads import local_copy
from candor_registry.embedding.aggregation import CaseEmbeddings
from candor_registry.embedding.embedder import Embedder, Embeddings
from candor_registry.embedding.features.pooling import PooledFeatures, read_features
from candor_registry.embedding.precomputed import read_embeddings
from candor_registry.encoders.settings import Candidate, CandidateKind, ModuleCandidate
from candor_registry.encoders.source import EncoderSource, find_encoder
from candor_registry.encoders.weights import module_weights_digest, saved_weights_digest
from candor_registry.identity import EncoderIdentity


class EmbeddingSource(Protocol):
    """Gives one vector for each case of a data set."""

    needs_images: ClassVar[bool]
    can_be_version: ClassVar[bool]

    @classmethod
    def find(cls, candidate: Candidate) -> Self:
        """Locate what the candidate names, without loading a model."""

    @property
    def encoder(self) -> EncoderSource | None:
        """The files of an encoder that can be logged as a version and run again, if any."""

    def identify(self) -> tuple[str, EncoderIdentity]:
        """Return the name and the identity that the record of its scores states."""

    def weights_digest(self) -> str | None:
        """Return what identifies its weights however they are saved, or None if it has none."""

    def embed(self, dataset: Dataset, embedder: Embedder) -> Embeddings:
        """Compute or read the vectors."""


@dataclass(frozen=True)
class CheckpointSource:
    """A saved encoder: on the Hub, in a folder, or in a registered version."""

    needs_images: ClassVar[bool] = True
    can_be_version: ClassVar[bool] = True
    encoder: EncoderSource

    @classmethod
    def find(cls, candidate: Candidate) -> Self:
        return cls(find_encoder(candidate.encoder, candidate.settings))

    def identify(self) -> tuple[str, EncoderIdentity]:
        return self.encoder.name, self.encoder.identity

    def weights_digest(self) -> str:
        return saved_weights_digest(self.encoder)

    def embed(self, dataset: Dataset, embedder: Embedder) -> Embeddings:
        return embedder.embed(self.encoder)


@dataclass(frozen=True)
class ModuleSource:
    """A ``torch.nn.Module`` in the caller's memory."""

    needs_images: ClassVar[bool] = True
    can_be_version: ClassVar[bool] = False
    candidate: ModuleCandidate
    encoder: None = None

    @classmethod
    def find(cls, candidate: Candidate) -> Self:
        assert isinstance(candidate, ModuleCandidate)
        return cls(candidate)

    def identify(self) -> tuple[str, EncoderIdentity]:
        from candor_registry.encoders.in_memory import weights_digest

        return self.candidate.encoder, EncoderIdentity(weights_digest(self.candidate.module), {})

    def weights_digest(self) -> str:
        return module_weights_digest(self.candidate.module)

    def embed(self, dataset: Dataset, embedder: Embedder) -> Embeddings:
        return embedder.embed_module(self.candidate)


@dataclass(frozen=True)
class PrecomputedSource:
    """A .npy file of vectors that the user computed, in the order of the label file's rows."""

    needs_images: ClassVar[bool] = False
    can_be_version: ClassVar[bool] = False
    file: Path
    candidate: Candidate
    encoder: None = None

    @classmethod
    def find(cls, candidate: Candidate) -> Self:
        return cls(local_copy(Path(candidate.encoder).expanduser()), candidate)

    def identify(self) -> tuple[str, EncoderIdentity]:
        return self.file.name, EncoderIdentity(file_digest(self.file), self.candidate.changed())

    def weights_digest(self) -> None:
        return None

    def embed(self, dataset: Dataset, embedder: Embedder) -> Embeddings:
        return read_embeddings(self.file, dataset, self.candidate.aggregate)


@dataclass
class FeatureSource:
    """Feature files, matched by id. They are identified by their content, once that is `read`."""

    needs_images: ClassVar[bool] = False
    can_be_version: ClassVar[bool] = False
    path: Path
    candidate: Candidate
    encoder: None = None
    _pooled: PooledFeatures | None = None

    @classmethod
    def find(cls, candidate: Candidate) -> Self:
        return cls(local_copy(Path(candidate.encoder).expanduser()), candidate)

    def read(self, dataset: Dataset, track: ProgressTracker = no_progress) -> PooledFeatures:
        """Match and pool the features, the first time that it is called."""
        if self._pooled is None:
            key, how = self.candidate.key, self.candidate.aggregate
            self._pooled = read_features(self.path, key, dataset, how, track)
        return self._pooled

    def identify(self) -> tuple[str, EncoderIdentity]:
        digest = self._pooled.digest if self._pooled else None
        return self.path.resolve().name, EncoderIdentity(digest, self.candidate.changed())

    def weights_digest(self) -> None:
        return None

    def embed(self, dataset: Dataset, embedder: Embedder) -> Embeddings:
        pooled = self.read(dataset, embedder.track)
        return CaseEmbeddings(pooled.vectors, None, bag_sizes=pooled.sizes)


class VersionFeatureSource(FeatureSource):
    """Feature files that give the version named in `of` its record."""

    can_be_version: ClassVar[bool] = True


_SOURCES: dict[CandidateKind, type[EmbeddingSource]] = {
    "checkpoint": CheckpointSource,
    "version": CheckpointSource,
    "logged": CheckpointSource,
    "module": ModuleSource,
    "precomputed": FeatureSource,
}


def source_type(candidate: Candidate) -> type[EmbeddingSource]:
    """Return the class that handles this candidate, whose attributes say what it can do."""
    if candidate.kind == "precomputed" and candidate.encoder.lower().endswith(".npy"):
        return PrecomputedSource
    return VersionFeatureSource if candidate.of else _SOURCES[candidate.kind]


def check_vectors(candidate: Candidate, dataset: Dataset, track: ProgressTracker) -> None:
    """Raise if a file of vectors cannot be read, or cannot be matched to the data."""
    source_type(candidate).find(candidate).embed(dataset, Embedder((), track=track))
