"""The counting behind the float32 product, compiled by numba."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from candor_registry.metric.backends.counts import CLOSE_PER_CELL, MAX_CLOSE, NEGLIGIBLE_EXPONENT
from candor_registry.metric.distances import rounding
from candor_registry.metric.label_banks import UNKNOWN

F = TypeVar("F", bound=Callable[..., Any])

GROUP = 32
"""Findings that share one word of `Site.known`."""
_FAR = np.float32(1e30)


class Site(NamedTuple):
    """One site's norms, patients and labels, in the flat arrays that numba takes."""

    norms: NDArray[np.float32]
    error: float
    patients: NDArray[np.intp]
    by_patient: NDArray[np.uint32]
    patient_starts: NDArray[np.intp]
    by_label: NDArray[np.uint32]
    """Each finding's negative images, and then its positive images."""
    label_starts: NDArray[np.intp]
    known: NDArray[np.uint32]
    """Per group of findings and image, a bit for each finding that has a label."""
    small_label: NDArray[np.int8]
    small_size: NDArray[np.int32]
    large_size: NDArray[np.int32]


def _compiled(function: F) -> F:
    options: dict[str, Any] = {"nogil": True, "fastmath": {"nnan", "nsz"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)  # type: ignore[no-any-return]
    except RuntimeError:  # no folder to cache it in can be written
        return numba.njit(**options)(function)  # type: ignore[no-any-return]


_rounding = _compiled(rounding)


@_compiled
def _prepare(row: Any, query: int, site: Site) -> None:
    """Turn products into squared distances less the query's norm, and mask its own patient."""
    norms, patient = site.norms, site.patients[query]
    for image in range(len(row)):
        row[image] += norms[image]
    for own in range(site.patient_starts[patient], site.patient_starts[patient + 1]):
        row[site.by_patient[own]] = _FAR


@_compiled
def _around_nearest(row: Any, query: int, finding: int, site: Site) -> tuple[float, float]:
    """Return the span of distances that float32 cannot tell from the small side's nearest."""
    label = site.small_label[finding, query]
    if label == UNKNOWN:
        return -float(_FAR), -float(_FAR)
    run, nearest, norm = 2 * finding + label, _FAR, site.norms[query]
    small = site.by_label[site.label_starts[run] : site.label_starts[run + 1]]
    for entry in range(len(small)):
        nearest = min(nearest, row[small[entry]])
    tolerance = _rounding(norm, nearest + norm, site.error)
    return nearest - tolerance, nearest + tolerance


@_compiled
def _shortlist(row: Any, reach: Any, flags: Any, images: Any) -> Any:
    """Return the images within reach. Few are, so eight flags at a time are passed over.

    Counting by arithmetic avoids branches, which would be mispredicted.
    """
    for image in range(len(row)):
        flags[image] = row[image] <= reach
    words, busy = flags.view(np.uint64), images[len(flags) :]
    count = busy_count = np.uint64(0)
    for place in range(len(words)):
        busy[busy_count] = place
        busy_count += np.uint64(words[place] != 0)
    for word in busy[:busy_count]:
        for offset in range(8):
            flagged = np.uint64(8 * word + offset)
            images[count] = flagged
            count += np.uint64(flags[flagged])
    return images[:count]


@_compiled
def _count(values: Any, bits: Any, bit: Any, low: Any, high: Any) -> tuple[Any, Any]:
    below = up_to = np.int32(0)
    for place in range(len(values)):
        is_known = np.uint32(bits[place] & bit) != 0
        # Cast at each step, or numba widens the sums and halves the vector's lanes.
        below = np.int32(below + (is_known & (values[place] < low)))
        up_to = np.int32(up_to + (is_known & (values[place] <= high)))
    return below, up_to - below


@_compiled
def count_block(products: Any, first: int, site: Site) -> tuple[Any, Any, Any]:
    """Return the fields of `NeighbourCounts` for the queries from ``first`` on.

    ``products`` is ``-2 * query @ image``. Only the `_shortlist` of each query is counted.
    """
    queries, size = products.shape
    findings = len(site.small_label)
    nearer = np.zeros((findings, queries), np.intp)
    unresolved = np.zeros(queries, np.bool_)
    allowance = MAX_CLOSE + CLOSE_PER_CELL * findings
    close = np.empty((queries * allowance, 3), np.intp)
    close_count = 0
    spans = np.empty((GROUP, 2), np.float32)
    flags = np.zeros(size + 8 - size % 8, np.uint8)
    scratch = np.empty(2 * len(flags), np.uint32)
    bits = np.empty(size, np.uint32)
    values = np.empty(size, np.float32)
    for place in range(queries):
        row, query, limit = products[place], first + place, close_count + allowance
        _prepare(row, query, site)
        for start in range(0, findings, GROUP):
            members = min(GROUP, findings - start)
            for member in range(members):
                spans[member, 0], spans[member, 1] = _around_nearest(
                    row, query, start + member, site
                )
            images = _shortlist(row, spans[:members, 1].max(), flags, scratch)
            known, count = site.known[start // GROUP], len(images)
            for entry in range(count):
                values[entry], bits[entry] = row[images[entry]], known[images[entry]]
            for member in range(members):
                finding, bit = start + member, np.uint32(1 << member)
                low, high = spans[member, 0], spans[member, 1]
                below, within = _count(values[:count], bits, bit, low, high)
                nearer[finding, place] = below
                share = site.small_size[finding, query] / site.large_size[finding, query]
                if within < 2 or below * share > NEGLIGIBLE_EXPONENT:
                    continue
                if within > MAX_CLOSE or close_count + within > limit:
                    unresolved[place] = True
                    continue
                for entry in range(count):
                    if low <= values[entry] <= high and bits[entry] & bit:
                        close[close_count, 0], close[close_count, 1] = finding, place
                        close[close_count, 2] = images[entry]
                        close_count += 1
    return nearer, close[:close_count], unresolved
