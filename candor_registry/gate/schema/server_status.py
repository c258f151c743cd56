"""How a server tells a client that it enforces the gate.

MLflow has no route for that. So the guarded store answers a look-up of one model name with its
status inside the usual "not found", which writes nothing.
"""

import json
from importlib.metadata import version

from pydantic import BaseModel

from candor_registry._utils.stored_json import parse_json, validated
from candor_registry.gate.messages import REFUSAL_MARK
from candor_registry.gate.signing.trust import Trust

STATUS_MODEL = "candor-gate-status-probe"
_SCHEMA = 1
_KIND = "status of the server's gate"


class ServerStatus(BaseModel):
    """What a guarded server enforces. ``keys`` maps each trusted key's id to its role."""

    release: str
    keys: dict[str, str]
    protected: list[str]


def status_message(trust: Trust) -> str:
    status = ServerStatus(
        release=version("candor-registry"),
        keys={key.id: key.role for key in trust.keys},
        protected=list(trust.protected),
    )
    return REFUSAL_MARK + json.dumps({"schema": _SCHEMA, **status.model_dump()})


def read_status(message: str) -> ServerStatus | None:
    """Return the status in an error message, or None without one. A damaged one is an error."""
    _, marked, text = message.partition(REFUSAL_MARK)
    if not marked:
        return None
    if text.startswith('{"release":'):  # the first release named no format
        text = '{"schema":1,' + text[1:]
    return validated(ServerStatus, parse_json(text, _KIND, _SCHEMA), _KIND)
