"""How a server tells a client that it enforces the gate.

MLflow has no route for that. So the guarded store answers a look-up of one model name with its
status inside the usual "not found", which writes nothing.
"""

from importlib.metadata import version

from pydantic import BaseModel, ValidationError

from candor_registry.gate.reasons import REFUSAL_MARK
from candor_registry.gate.trust import Trust

STATUS_MODEL = "candor-gate-status-probe"


class ServerStatus(BaseModel):
    release: str
    keys: dict[str, str]
    """From each trusted key's id to its role."""
    protected: list[str]


def status_message(trust: Trust) -> str:
    status = ServerStatus(
        release=version("candor-registry"),
        keys={key.id: key.role for key in trust.keys},
        protected=list(trust.protected),
    )
    return REFUSAL_MARK + status.model_dump_json()


def read_status(message: str) -> ServerStatus | None:
    try:
        return ServerStatus.model_validate_json(message.partition(REFUSAL_MARK)[2])
    except ValidationError:
        return None
