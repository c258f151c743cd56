"""How a server tells a client that it enforces the gate.

MLflow has no route for that. So the guarded store answers a look-up of one model name with its
status inside the usual "not found", which writes nothing.
"""

import json
import os
from importlib.metadata import version

from pydantic import BaseModel

from candor_registry._utils.stored_json import parse_json, validated
from candor_registry.errors import InputError
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.signing.trust import Trust

STATUS_MODEL = "candor-gate-status-probe"
WARN_ONLY = "CANDOR_WARN_ONLY"
# A mark of its own, so that a release that knows no such mode sees a server without the gate.
_WARN_ONLY_MARK = "CANDOR gate, warn only: "
_SCHEMA = 1
_KIND = "status of the server's gate"


class ServerStatus(BaseModel):
    """What a guarded server enforces. ``keys`` maps each trusted key's id to its role."""

    release: str
    keys: dict[str, str]
    protected: list[str]
    warn_only: bool = False
    history: bool = False
    """Whether it adds the changes that it lets through to each model's history."""


def warns_only() -> bool:
    """Return whether the environment tells the gate to log its refusals and allow the writes."""
    value = os.environ.get(WARN_ONLY, "").strip().lower()
    if value not in ("true", "1", "false", "0", ""):
        raise InputError(f"{WARN_ONLY} must be true or false. Unset it to enforce the gate.")
    return value in ("true", "1")


def status_message(trust: Trust, *, warn_only: bool = False) -> str:
    status = ServerStatus(
        release=version("candor-registry"),
        keys={key.id: key.role for key in trust.keys},
        protected=list(trust.protected),
        history=True,
    )
    text = json.dumps({"schema": _SCHEMA, **status.model_dump(exclude={"warn_only"})})
    return (_WARN_ONLY_MARK if warn_only else REFUSAL_MARK) + text


def read_status(message: str) -> ServerStatus | None:
    """Return the status in an error message, or None without one. A damaged one is an error."""
    warn_only = _WARN_ONLY_MARK in message
    _, marked, text = message.partition(_WARN_ONLY_MARK if warn_only else REFUSAL_MARK)
    if not marked:
        return None
    if text.startswith('{"release":'):  # the first release named no format
        text = '{"schema":1,' + text[1:]
    fields = {**parse_json(text, _KIND, _SCHEMA), "warn_only": warn_only}
    return validated(ServerStatus, fields, _KIND)
