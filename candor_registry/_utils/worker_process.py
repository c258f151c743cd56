"""Call a function in another process, and get its arrays back through shared memory.

multiprocessing's pools do not serve here. Forking is unsafe once CUDA or threads have started,
and spawning runs the user's script again. Run as a module, this is the other process.
"""

import io
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import accumulate
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

import torch

from candor_registry.errors import CandorError, first_line

SHARED_FOLDER = "/dev/shm"
_ALIGNMENT = 64


class UnavailableError(Exception):
    """The work cannot be done in another process, but may be in this one. It says why."""


class _ResultPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException):  # it would lose its cause, or fail to unpickle
            raise value
        if isinstance(value, torch.Tensor):  # only numpy's arrays travel beside the pickle
            return torch.from_numpy, (value.contiguous().numpy(),)
        return NotImplemented


def _pack(result: Any) -> tuple[bytes, list[memoryview], list[int]]:
    """Return a result's pickle, its arrays' bytes, and where each starts and the last ends."""
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _ResultPickler(file, 5, buffer_callback=buffers.append).dump(result)
    arrays = [buffer.raw() for buffer in buffers]
    sizes = (len(each) + -len(each) % _ALIGNMENT for each in arrays)
    return file.getvalue(), arrays, [0, *accumulate(sizes)]


class WorkerProcess:
    """A process that runs one function, for one thread at a time. It ends when this one does.

    Args:
        purpose: What it does, for messages.
        room: The bytes of shared memory for one result's arrays.
    """

    def __init__(self, purpose: str, room: int) -> None:
        self._purpose, self._has_answered = purpose, False
        if sys.platform != "linux":
            raise UnavailableError("worker processes need Linux")
        self._connection, theirs = Pipe()
        with ExitStack() as stack:
            stack.enter_context(theirs)
            try:
                # It has no name, so nothing is left behind, however the run ends.
                shared = stack.enter_context(tempfile.TemporaryFile(dir=SHARED_FOLDER))
                os.posix_fallocate(shared.fileno(), 0, room)  # or a full /dev/shm is a SIGBUS later
                self._memory = memoryview(mmap.mmap(shared.fileno(), room))
            except OSError as error:
                raise UnavailableError(
                    f"{SHARED_FOLDER} has no room (in Docker, add --shm-size=1g)"
                ) from error
            handles = theirs.fileno(), shared.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, handles)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
                pass_fds=handles,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a decoder's warning can quote a patient's header
                start_new_session=True,  # Ctrl-C is for this process, which then ends the other
            )

    @staticmethod
    def room_for(result: Any) -> int:
        """Return the bytes of shared memory that a result takes."""
        try:
            return max(_ALIGNMENT, _pack(result)[2][-1])
        except (Exception, SystemExit) as error:
            raise UnavailableError(f"a result cannot be sent ({first_line(error)})") from error

    def install(self, function: Callable[[Any], Any]) -> None:
        """Send the function that `call` runs."""
        with suppress(OSError):  # `call` then finds the process gone
            self._connection.send_bytes(_pickled(function))

    def call(self, argument: Any) -> Any:
        """Return the function's result. If it raises, that is an `UnavailableError` here."""
        try:
            self._connection.send_bytes(_pickled(argument))
            answer = self._connection.recv()
        except (EOFError, OSError) as error:
            if not self._has_answered:
                raise UnavailableError(f"a {self._purpose} process did not start") from error
            raise self._death() from error
        self._has_answered = True
        if isinstance(answer, str):
            raise UnavailableError(f"the {self._purpose} fails in another process ({answer})")
        pickled, starts, sizes = answer
        own = memoryview(bytearray(self._memory[: starts[-1]]))  # the next call writes over it
        arrays = [own[start : start + size] for start, size in zip(starts, sizes, strict=False)]
        return pickle.loads(pickled, buffers=arrays)

    def _death(self) -> CandorError:
        self._process.kill()  # in case it only closed its end
        code = self._process.wait()
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return CandorError(
            f"A {self._purpose} process died ({cause}). It may have run out of memory, or met a "
            "file that crashes its decoder. Finished work is kept: run it again with more memory."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception as error:
        raise UnavailableError(f"a part of it cannot be sent ({first_line(error)})") from error


def _serve(connection: Connection, memory: mmap.mmap) -> None:
    """Answer calls until the other end closes. A failure is answered with its text."""
    sent, function = connection.recv_bytes(), None
    while True:
        argument = connection.recv_bytes()
        try:
            function = function or pickle.loads(sent)
            pickled, arrays, starts = _pack(function(pickle.loads(argument)))
            for start, array in zip(starts, arrays, strict=False):
                memory[start : start + len(array)] = array
        except (Exception, SystemExit) as error:
            connection.send(first_line(error))
        else:
            connection.send((pickled, starts, [len(array) for array in arrays]))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), 0))
