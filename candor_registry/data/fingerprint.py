"""Fingerprint what is scored. Row order, file format, paths and the spelling of ids don't count."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from candor_registry.metric.inputs import Floats, Integers


def fingerprint_cases(
    digests: Sequence[str], patients: Integers, sites: Integers, labels: Mapping[str, Floats]
) -> tuple[str, dict[str, str]]:
    """Return the data's fingerprint and a digest of each finding's labels, given each case's."""
    groups = (_named_by_content(patients, digests), _named_by_content(sites, digests))
    cases = [" ".join(case) for case in zip(digests, *groups, strict=True)]
    # A label digest is only compared beside the fingerprint, so negatives need not be listed.
    return _digest(cases), {
        name: _digest(
            f"{cases[case]} {'positive' if values[case] == 1 else 'unknown'}"
            for case in (values != 0).nonzero()[0]
        )
        for name, values in labels.items()
    }


def case_digest(digests: Sequence[str]) -> str:
    """Return what identifies a case, given its files' digests. One file's is that file's own."""
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256(" ".join(["case", *sorted(digests)]).encode()).hexdigest()


def digest_subgroups(digests: Sequence[str], subgroups: Sequence[str]) -> str:
    """Return a digest of which case is in which subgroup, given each case's digest."""
    return _digest(f"{case} {name}" for case, name in zip(digests, subgroups, strict=True))


def _digest(items: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for item in sorted(items):
        digest.update(f"{item}\n".encode())
    return digest.hexdigest()[:32]


def _named_by_content(groups: Integers, digests: Sequence[str]) -> list[str]:
    members = defaultdict(list)
    for group, digest in zip(groups.tolist(), digests, strict=True):
        members[group].append(digest)
    names = {group: _digest(found) for group, found in members.items()}
    return [names[group] for group in groups.tolist()]
