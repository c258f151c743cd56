"""`embed`: write the vector that `evaluate` scores for each case."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.data.settings import NONE, DataSettings, IdSource
from candor_registry.embedding.aggregation import embed_cases
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.executors.engines import open_cluster
from candor_registry.embedding.export import key_columns, was_exported, write_vectors
from candor_registry.embedding.source import CheckpointSource, EmbeddingSource, source_type
from candor_registry.encoders.settings import Candidate, display_name
from candor_registry.errors import InputError, bulleted
from candor_registry.metric.inputs import as_embeddings
from candor_registry.notices import Notice
from candor_registry.workflows.loading import load_data
from candor_registry.workflows.output_files import check_output
from candor_registry.workflows.request import Options, check_request, needs_images, why_unknown

D = TypeVar("D", bound=DataSettings)


@dataclass(frozen=True)
class Exported:
    """What `embed` wrote."""

    label: str
    cases: int
    dimensions: int
    keys: list[str]
    notes: list[Notice]


def embed(config: Config, options: Options, file: Path) -> Exported:
    """Write the vectors of the config's one candidate. Nothing is scored, logged or counted."""
    candidate = _only_candidate(config)
    check_output("--out", file, ".parquet", config, was_exported)
    plain = _without_findings(config).with_candidates((candidate,))
    if candidate.kind == "logged":
        plain = plain.model_copy(update={"model": config.model})
    config = check_request(plain, options)
    dataset = load_data(
        config, needs_images=needs_images(config), needs_findings=False, track=options.track
    )
    keys = key_columns(dataset, candidate.key)
    with ExitStack() as stack:
        source = _find(candidate, config, dataset, stack)
        cluster = stack.enter_context(open_cluster(options.engine, options.device))
        embedder = Embedder(dataset.all_images, options.device, options.track, cluster=cluster)
        vectors = embed_cases(source, dataset, embedder, candidate.aggregate).vectors
        name, identity = source.identify()
    as_embeddings(vectors, dataset.name_image)
    about = {"encoder": name, "revision": identity.weights, "settings": identity.settings}
    write_vectors(file, keys, vectors, about)
    label = display_name(name, identity.settings, candidate.name)
    return Exported(label, len(vectors), vectors.shape[1], list(keys), dataset.notes)


def _only_candidate(config: Config) -> Candidate:
    if not config.candidates:
        raise InputError("Name the candidate to embed with, such as facebook/dinov2-small.")
    first, *others = config.candidates
    if any(
        (e.encoder, e.settings, e.key) != (first.encoder, first.settings, first.key) for e in others
    ):
        heading = "A file holds one candidate's vectors, and this would be several:"
        raise InputError(
            f"{bulleted(heading, [each.label for each in config.candidates])}\nName one, and give "
            "each setting in which they differ once, as in --pooling mean."
        )
    if reason := why_unknown(first):
        raise InputError(reason)
    return first


def _without_findings(config: Config) -> Config:
    """Return the config without what only scoring needs. All that selects rows stays."""

    def plain(data: D, **more: object) -> D:
        patient = data.patient or IdSource(column=NONE)
        return data.model_copy(update={"patient": patient, "subgroups": {}, **more})

    sets = tuple(plain(each, findings={}) for each in config.test_sets)
    update = {"model": None, "data": plain(config.data), "test_sets": sets}
    return config.model_copy(update={**update, "findings": {}})


def _find(
    candidate: Candidate, config: Config, dataset: Dataset, stack: ExitStack
) -> EmbeddingSource:
    if not candidate.is_in_mlflow:
        return source_type(candidate).find(candidate)
    from candor_registry.registry.session import open_session

    session = stack.enter_context(open_session(str(config.model), dry_run=True))
    open_model = session.open_logged if candidate.kind == "logged" else session.open_version
    return CheckpointSource(open_model(candidate, dataset)[0])
