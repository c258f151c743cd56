"""Read feature files one bag at a time, and pool them into a vector for each case."""

import hashlib
import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.data.dataset import Dataset
from candor_registry.embedding.aggregation import aggregate_bag
from candor_registry.embedding.features.base import Array, BadBagError, Bag, FeatureFile
from candor_registry.embedding.features.keys import RowKeys, parts_of
from candor_registry.embedding.features.layouts import default_key, open_features
from candor_registry.embedding.features.matching import MISSING, match_ids, why_missing
from candor_registry.embedding.features.reduction import reduce_bag
from candor_registry.encoders.settings import Aggregate
from candor_registry.errors import DataError, InputError, bulleted, pluralise, quote
from candor_registry.metric.inputs import Integers

logger = logging.getLogger(__name__)

_LEAVE_OUT = "Extract them, or leave those rows out with `data.where`."


@dataclass(frozen=True, eq=False)
class PooledFeatures:
    """A vector for each case, and what is known of the bags behind it."""

    vectors: Array
    sizes: Integers
    """How many vectors were pooled for each case."""
    digest: str
    """Of each id with its bag, whatever the layout, the order and the aggregate."""
    contents: list[tuple[int, bytes, int]]
    """Each case with the digest and the size of each of its bags, by which copies are found."""


def read_features(
    path: Path,
    key: str | None,
    dataset: Dataset,
    how: Aggregate,
    track: ProgressTracker = no_progress,
) -> PooledFeatures:
    """Match the file's bags to the rows by id, and pool them. An error lists all rows at fault."""
    try:
        keys = RowKeys.read(dataset, lambda part: key or default_key(path, part))
    except DataError as error:  # which would end the run for all candidates
        raise InputError(f"{path} cannot be matched to the labels. {error}") from error
    first = next(iter(parts_of(dataset).values()))
    key = key or default_key(path, first)
    file = open_features(path, key)
    # Two columns of numbers could match in full, and each row would get another's features.
    theirs = first.table.matching(file.id_name) if file.id_name and not file.test_sets else []
    if theirs and theirs != first.table.matching(key):
        raise InputError(
            f"The ids in {path} are named {quote(theirs[0])}, as a column of the label table is, "
            f"but the key is {quote(key)}. Make that column the `key`, or rename it in the file."
        )
    matches = match_ids(keys.ids, file, key)
    if problems := dict(matches.problems):
        if missing := problems.pop(MISSING, []):
            hints = list(why_missing([keys.ids[each][0] for each in missing], file))
            fix = "Check `key`." if len(missing) == len(keys.ids) else _LEAVE_OUT
            problems[" ".join([MISSING, *hints, fix])] = missing
        raise _refusal(path, key, keys, problems)
    if unused := len(file.ids) - len(keys.ids):
        logger.info("%s has %s that no scored row names.", path, pluralise(unused, "id"))

    pool, problems = _Pool(keys, len(dataset), how), defaultdict(list)
    codes = np.argsort(matches.bags).tolist()
    with track("Reading features", len(codes)) as advance:
        for code, bag in zip(codes, _bags(file, sorted(matches.bags)), strict=False):
            try:
                pool.add(code, _as_rows(bag))
            except BadBagError as error:
                problems[f"the features {error}. {_LEAVE_OUT}"].append(code)
            advance(1)
    if problems:
        raise _refusal(path, key, keys, problems)
    pooled = pool.finished()
    _check_holds_no_label(path, pooled.vectors, dataset)
    return pooled


def _check_holds_no_label(path: Path, vectors: Array, dataset: Dataset) -> None:
    """Refuse vectors that were saved with a label as one more column, which passes any gate."""
    for finding, labels in dataset.labels.items():
        known = np.flatnonzero(~np.isnan(labels))
        if len(np.unique(labels[known])) < 2:
            continue
        # A few cases rule out nearly every dimension, so only the others are read in full.
        for place in np.flatnonzero((vectors[known[:32]] == labels[known[:32], None]).all(axis=0)):
            if np.array_equal(vectors[known, place], labels[known]):
                raise InputError(
                    f"Dimension {place + 1:,} of the {vectors.shape[1]:,} in {path} is the label "
                    f"of {finding} itself. Save the vectors without it."
                )


def _refusal(path: Path, key: str, keys: RowKeys, problems: Mapping[str, list[int]]) -> InputError:
    lines = [f"In {keys.locate(codes)}, {problem}" for problem, codes in problems.items()]
    return InputError(bulleted(f"{path} cannot be matched to the labels by `{key}`:", lines))


def _bags(file: FeatureFile, positions: Sequence[int]) -> Iterator[Bag | BadBagError]:
    """Yield the bags. After a bad one, whose error takes its place, go on with the next."""
    done = 0
    while done < len(positions):
        try:
            for bag in file.read(positions[done:]):
                done += 1
                yield bag
            assert done == len(positions)
        except BadBagError as error:
            done += 1
            yield error


def _as_rows(bag: Bag | BadBagError) -> Bag:
    """Return a bag as a matrix with a row for each vector."""
    if isinstance(bag, BadBagError):
        raise bag
    if 0 in bag.shape:
        raise BadBagError("are empty")
    if bag.dtype.kind not in "fiu" or bag.dtype.itemsize > 8 or not bag.shape:
        raise BadBagError("are not vectors of numbers")
    if any(length != 1 for length in bag.shape[:-2]):
        raise BadBagError(f"have {len(bag.shape)} axes, and need one or two")
    return bag if len(bag.shape) == 2 else bag[:].reshape(-1, bag.shape[-1])


class _Pool:
    """Gathers the bags of each case. A bag that several of its rows name counts once."""

    def __init__(self, keys: RowKeys, count: int, how: Aggregate) -> None:
        self.keys, self.how = keys, how
        self.cases_of: dict[int, set[int]] = defaultdict(set)
        for code, case in zip(keys.codes.tolist(), keys.cases.tolist(), strict=True):
            self.cases_of[code].add(case)
        self.awaited = np.bincount([case for each in self.cases_of.values() for case in each])
        self.parts: dict[int, list[tuple[bytes, Array, int]]] = defaultdict(list)
        self.sizes = np.zeros(count, np.intp)
        self.vectors: Array | None = None
        self.digests: dict[int, bytes] = {}
        self.contents: list[tuple[int, bytes, int]] = []

    def add(self, code: int, bag: Bag) -> None:
        if self.vectors is None:
            # On disk, since every candidate is read before the first is scored.
            with tempfile.TemporaryFile() as spill:
                shape = len(self.sizes), bag.shape[1]
                np.zeros(shape, np.float32).tofile(spill)  # or a full disk would kill the process
                self.vectors = np.asarray(np.memmap(spill, np.float32, "r+", shape=shape))
        if bag.shape[1] != (width := self.vectors.shape[1]):
            raise BadBagError(f"have {bag.shape[1]:,} dimensions, and the first had {width:,}")
        pooled, self.digests[code] = reduce_bag(bag, self.how)
        if not np.isfinite(pooled).all():
            raise BadBagError("hold NaN or infinity")
        for case in self.cases_of[code]:
            self.parts[case].append((self.digests[code], pooled, bag.shape[0]))
            self.contents.append((case, self.digests[code], bag.shape[0]))
            self.sizes[case] += bag.shape[0]
            if len(self.parts[case]) == self.awaited[case]:
                self.vectors[case] = self._combined(self.parts.pop(case))

    def _combined(self, parts: list[tuple[bytes, Array, int]]) -> Array:
        """Pool a case's bags as if they were one, in an order that the file's does not change."""
        if len(parts) == 1:
            return parts[0][1]
        _, pooled, sizes = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
        if self.how == "mean":
            return np.asarray(np.average(pooled, axis=0, weights=np.array(sizes, np.float64)))
        return aggregate_bag(np.stack(pooled), self.how)

    def finished(self) -> PooledFeatures:
        assert self.vectors is not None
        digest = hashlib.sha256()
        for name, content in sorted((self.keys.ids[c], d) for c, d in self.digests.items()):
            digest.update("\0".join([*name, ""]).encode(errors="surrogateescape") + content)
        return PooledFeatures(self.vectors, self.sizes, digest.hexdigest(), sorted(self.contents))
