"""Digests of what is scored. Row order, file format, paths and the spelling of ids do not count."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from candor_registry.metric.inputs import Floats, Integers


def _digest(items: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for item in sorted(items):
        digest.update(f"{item}\n".encode())
    return digest.hexdigest()[:32]


def _named_by_content(groups: Integers, images: Sequence[str]) -> list[str]:
    members = defaultdict(list)
    for group, image in zip(groups.tolist(), images, strict=True):
        members[group].append(image)
    names = {group: _digest(found) for group, found in members.items()}
    return [names[group] for group in groups.tolist()]


class Fingerprinter:
    def __init__(self, images: Sequence[str], patients: Integers, sites: Integers) -> None:
        """``images`` holds the digest of each row's file."""
        groups = (_named_by_content(patients, images), _named_by_content(sites, images))
        self._rows = [" ".join(row) for row in zip(images, *groups, strict=True)]

    def data(self) -> str:
        return _digest(self._rows)

    def labels(self, labels: Floats) -> str:
        """Holds only beside `data`, which is why the negatives need not be listed."""
        return _digest(
            f"{self._rows[row]} {'positive' if labels[row] == 1 else 'unknown'}"
            for row in (labels != 0).nonzero()[0]
        )
