"""The errors that users see, each with its exit code, and helpers to word them."""

import difflib
from collections.abc import Iterable, Sequence

EXIT_PASSED = 0
EXIT_BLOCKED = 1
EXIT_BAD_INPUT = 2
EXIT_FAULT = 3

_CELL_LENGTH = 60
_ITEM_LENGTH = 400


class CandorError(Exception):
    """The base of all our errors. Its message names the cause and the fix."""

    exit_code = EXIT_FAULT


class InputError(CandorError, ValueError):
    """The user's input or config is wrong."""

    exit_code = EXIT_BAD_INPUT


class DataError(InputError):
    """The labels or images are wrong, so no candidate can be scored."""


class BlockedError(CandorError):
    """The gate refused a promotion at the last moment."""

    exit_code = EXIT_BLOCKED


def as_candor_error(error: BaseException) -> CandorError:
    """Turn any exception into one that can be shown without a traceback."""
    if isinstance(error, CandorError):
        return error
    if isinstance(error, SystemExit):
        return CandorError(f"A model's own code called sys.exit({error.code!r}). Remove that call.")
    if isinstance(error, ModuleNotFoundError) and error.name:
        return CandorError(
            f"The module {error.name!r} is not installed. Install it, or candor-registry with its "
            "dependencies: a server-only install runs just `server` and `keygen`."
        )
    if isinstance(error, OSError) and error.strerror:
        return CandorError(f"{error.strerror}: {error.filename}" if error.filename else str(error))
    return CandorError(
        f"Unexpected {type(error).__name__}: {first_line(error)} "
        "(set CANDOR_DEBUG=1 for the traceback)"
    )


def first_line(error: BaseException | str) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:400] if lines else type(error).__name__


def printable(text: str) -> str:
    """Replace control characters, which could rewrite the screen, by a question mark."""
    return "".join(each if each.isprintable() or each == "\n" else "?" for each in text)


def excerpt(text: object, length: int = _CELL_LENGTH) -> str:
    """Return the start of a cell or header, on one line. Messages show no more of one than this."""
    whole = str(text)
    shown = printable(whole[:length].replace("\n", " "))
    return shown if len(whole) <= length else f"{shown}..."


def quote(text: object) -> str:
    """Return the `excerpt` of a cell or header, in quotes."""
    return repr(excerpt(text))


def bulleted(heading: str, items: Iterable[str]) -> str:
    return "\n".join([heading, *(f"  - {item}" for item in items)])


def format_list(items: Sequence[object], limit: int = 8) -> str:
    """Join the first few items with commas, and count the rest."""
    shown = ", ".join(excerpt(item, _ITEM_LENGTH) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def pluralise(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Suggest the nearest choice, in a sentence with a leading space. Empty if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {quote(by_folded[nearest[0]])}?" if nearest else ""
