"""Nearest neighbours by faiss. Run as a module, it answers for the arrays in a folder."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from candor_registry.errors import CandorError

Points = NDArray[np.float32]
Found = tuple[NDArray[np.float32], NDArray[np.int64]]

# faiss and torch each bring an OpenMP runtime. Two in one process crash on macOS and Windows.
_SHARES_PROCESS = sys.platform == "linux"


def _search(queries: Points, bank: Points, count: int) -> Found:
    import faiss

    found: Found = faiss.knn(queries, bank, min(count, len(bank)))
    return found


def nearest(queries: Points, bank: Points, count: int) -> Found:
    """Return the squared distances and places of each query's nearest points, nearest first."""
    if _SHARES_PROCESS:
        return _search(queries, bank, count)
    with tempfile.TemporaryDirectory(prefix="candor-") as folder:
        np.savez(Path(folder, "asked.npz"), queries=queries, bank=bank, count=count)
        command = [sys.executable, "-P", "-m", __name__, folder]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if finished.returncode:
            cause = finished.stderr.strip().rpartition("\n")[2] or f"code {finished.returncode}"
            raise CandorError(f"The search for near copies failed ({cause}). Reinstall faiss-cpu.")
        with np.load(Path(folder, "found.npz")) as found:
            return found["distances"], found["neighbours"]


def nearest_allowed(queries: Points, bank: Points, allowed: NDArray[np.bool_]) -> Found:
    """Find each query's exact nearest point that its row of ``allowed`` admits, else inf and -1."""
    distances = np.full(len(queries), np.inf, dtype=np.float32)
    found = np.full(len(queries), -1, dtype=np.int64)
    asked = np.flatnonzero(allowed.any(axis=1))
    if not _SHARES_PROCESS:  # too little work to start a process for
        for query in asked:
            places = np.flatnonzero(allowed[query])
            squared = np.square(bank[places] - queries[query]).sum(axis=1)
            distances[query], found[query] = squared.min(), places[squared.argmin()]
        return distances, found
    import faiss

    index = faiss.IndexFlatL2(bank.shape[1])
    index.add(bank)
    for query in asked:
        bits = np.packbits(allowed[query], bitorder="little")
        # faiss's stubs lack these forms, which keep the bits alive during the search.
        selector = faiss.IDSelectorBitmap(bits)  # type: ignore[call-arg, arg-type]
        only = faiss.SearchParameters(sel=selector)  # type: ignore[call-arg]
        answer = index.search(queries[[query]], 1, params=only)
        distances[query], found[query] = answer[0].item(), answer[1].item()
    return distances, found


def _answer(folder: Path) -> None:
    with np.load(folder / "asked.npz") as asked:
        distances, neighbours = _search(asked["queries"], asked["bank"], int(asked["count"]))
    np.savez(folder / "found.npz", distances=distances, neighbours=neighbours)


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
