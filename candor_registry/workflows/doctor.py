"""`doctor`: check the server's gate, the keys, the device, the cache and the candidates."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from candor_registry._utils.addresses import is_address
from candor_registry._utils.cache_files import cache_folder
from candor_registry.config import Config
from candor_registry.data.sources.object_store import list_objects
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import check_encoder
from candor_registry.errors import InputError, as_candor_error, pluralise
from candor_registry.gate.schema.server_status import WARN_ONLY, ServerStatus
from candor_registry.gate.signing.trust import SIGNING_KEY, TRUSTED_KEYS, Signer, Trust
from candor_registry.registry.client import open_registry
from candor_registry.registry.versions.logged_models import find_origin

State = Literal["ok", "warning", "error"]
Answer = tuple[State, str]


@dataclass(frozen=True)
class Observation:
    """The outcome of one check."""

    check: str
    state: State
    detail: str
    exit_code: int = 0


def examine(config: Config, device: str) -> Iterator[Observation]:
    """Run each check and yield its outcome. One that fails does not stop the others."""
    servers: list[ServerStatus] = []
    checks: list[tuple[str, Callable[[], Answer]]] = [
        ("gate", partial(_gate, servers)),
        ("signing key", partial(_signing_key, servers)),
        ("trusted keys", _trusted_keys),
        ("device", partial(_device, device)),
        ("cache", _cache),
        *((each.encoder, partial(_candidate, each)) for each in config.candidates),
    ]
    if config.model:
        checks.insert(1, ("policy", partial(_policy, config.model)))
    for name, check in checks:
        try:
            yield Observation(name, *check())
        except Exception as error:
            failure = as_candor_error(error)
            yield Observation(name, "error", str(failure), failure.exit_code)


def _gate(servers: list[ServerStatus]) -> Answer:
    with open_registry() as registry:
        address, status = registry.connection.address, registry.server_status()
        hosted = registry.abilities.is_catalog
    if hosted:
        return "warning", (
            f"Only the commands gate at {address}: whoever owns a model can promote a blocked "
            "version. Run `candor-registry audit` on a schedule."
        )
    if status is None:
        return "warning", (
            f"Not enforced at {address}: any client can promote a blocked version. "
            "Run MLflow with `candor-registry server`."
        )
    servers.append(status)
    if status.warn_only:
        return "warning", (
            f"Not enforced at {address}: the server only logs what it would refuse, so any client "
            f"can promote a blocked version. Restart it without --warn-only or {WARN_ONLY}."
        )
    level = (
        f"with {pluralise(len(status.keys), 'trusted key')}: it stops people who can edit tags too"
        if status.keys
        else "without keys: it stops mistakes, but not people who can edit tags"
    )
    protected = ", ".join(status.protected) or "none"
    return "ok", f"Enforced at {address} {level}. Protected models: {protected}."


def _policy(name: str) -> Answer:
    with open_registry() as registry:
        model = registry.find_model(name)
        policy = model.policy(registry.trust) if model else None
    if policy is None:
        return "warning", f"{name} has none. `register` or the first `evaluate` sets one."
    return (
        "ok",
        f"{name} has policy {policy.serial}, with {pluralise(len(policy.gated), 'gated finding')}.",
    )


def _signing_key(servers: list[ServerStatus]) -> Answer:
    key = Signer.from_environment().key
    trusted = servers[0].keys if servers else {}
    if key is None and trusted:
        accepts = "would accept" if servers[0].warn_only else "accepts"
        return "warning", f"{SIGNING_KEY} is not set, so this server {accepts} only dry runs."
    if key is None:
        return "ok", "None is set, and none is needed."
    if trusted and key.public.id not in trusted:
        raise InputError(
            f"The server does not trust key {key.public.id}. Add its candor.pub there."
        )
    return "ok", f"{key.public.id}, role {trusted.get(key.public.id, key.role)}."


def _trusted_keys() -> Answer:
    keys = Trust.from_environment().keys
    if not keys:
        return "ok", f"{TRUSTED_KEYS} is not set here: signatures unchecked by `gate` and `audit`."
    return "ok", ", ".join(f"{key.id} ({key.role})" for key in keys) + "."


def _device(name: str) -> Answer:
    from candor_registry._utils.devices import choose_device

    return "ok", f"Encoders will run on {choose_device(name).type}."


def _cache() -> Answer:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return "warning", f"{folder} cannot be written ({error.strerror}). Set CANDOR_CACHE_DIR."
    return "ok", f"{folder} can be written."


def _candidate(candidate: Candidate) -> Answer:
    if candidate.kind == "version":
        with open_registry() as registry:
            return "ok", f"It is {registry.resolve(candidate.encoder).uri}."
    if candidate.kind == "logged":
        with open_registry() as registry:
            find_origin(registry, candidate.encoder)
        return "ok", "It is logged."
    if candidate.kind == "precomputed":
        path = Path(candidate.encoder)
        if not (list_objects(path) if is_address(path) else path.exists()):
            raise InputError("There is no such file.")
        return "ok", "The file is there."
    check_encoder(candidate.encoder, candidate.settings)
    return "ok", "Its files can be fetched."
