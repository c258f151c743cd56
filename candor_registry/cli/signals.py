"""Ctrl-C, and the SIGTERM with which CI cancels a job, end a command in the same way."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from candor_registry.errors import EXIT_FAULT

INTERRUPTED = "Interrupted. Finished work is kept; run it again to go on."

# A library may swallow the interrupt, or clean-up may wait for a server that hangs.
_SECONDS_TO_CLEAN_UP = 8


def _handle_with(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:  # a background job ignores Ctrl-C
            signal.signal(number, handler)


def _leave_now(*_: object) -> None:
    with suppress(OSError):
        os.write(2, f"\nError: {INTERRUPTED}\n".encode())  # a stream's lock may be held
    os._exit(EXIT_FAULT)


def run_interruptibly(command: Callable[[], int]) -> int:
    """Run a command. A first signal lets it save its work, and a second ends it at once."""
    deadline = threading.Timer(_SECONDS_TO_CLEAN_UP, _leave_now)
    deadline.daemon = True

    def interrupt(*_: object) -> None:
        _handle_with(_leave_now)
        deadline.start()
        raise KeyboardInterrupt

    try:
        _handle_with(interrupt)
        code = command()
        if deadline.is_alive():
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError):
                    stream.flush()
            # An interrupted import can fail as if the input were wrong. And after an interrupt
            # inside `exec`, Python's own exit would be by the signal, whatever the code.
            os._exit(code and EXIT_FAULT)
        _handle_with(lambda *_: os._exit(code))
    except KeyboardInterrupt:
        _leave_now()
    return code
