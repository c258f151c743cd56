"""A Databricks workspace on loopback: a stand-in with Unity Catalog's documented rules.

Its registry is in memory, and its model files lie in S3. A real MLflow server does its tracking.
"""

import re
import threading
import time
import uuid
from contextlib import contextmanager

import requests
from flask import Flask, Response, request
from werkzeug.serving import make_server

MOST_TAGS, LONGEST_VALUE, PAGE = 50, 256, 2


class ApiError(Exception):
    def __init__(self, message, code="INVALID_PARAMETER_VALUE", status=400):
        self.answer = {"error_code": code, "message": message}, status


def missing(what):
    return ApiError(f"{what} does not exist.", "RESOURCE_DOES_NOT_EXIST", 404)


def set_tags(holder, tags):
    merged = holder["tags"] | {tag["key"]: tag["value"] for tag in tags}
    for key, value in merged.items():
        if re.search(r"[.,\-=/:]", key) or key != key.strip() or len(key) > 255:
            raise ApiError(f"Tag name {key} is not valid.")
        if len(value) > LONGEST_VALUE:
            raise ApiError(f"The value of tag {key} is too long.")
    if len(merged) > MOST_TAGS:
        raise ApiError("Too many tags.")
    holder["tags"] = merged


def page_of(key, found, given):
    start = int(given.get("page_token") or 0)
    more = {"next_page_token": str(start + PAGE)} if len(found) > start + PAGE else {}
    bare = [{k: v for k, v in each.items() if k not in ("tags", "aliases")} for each in found]
    return {key: bare[start : start + PAGE], **more}


class Catalog:
    """Each public method answers the route of its name."""

    def __init__(self, storage):
        self.storage, self.models, self.versions = storage, {}, {}
        self.limited_until = 0

    def _model(self, given):
        name = given["name"].lower()
        if name.count(".") != 2:
            raise ApiError("Please specify all three levels of the model's name.")
        if name not in self.models:
            raise missing(f"Routine or Model '{name}'")
        return self.models[name]

    def _version(self, given):
        key = self._model(given)["name"], str(given["version"])
        if key not in self.versions:
            raise missing(f"Model version {key}")
        return self.versions[key]

    def _shown(self, holder):
        aliases = [
            {"alias": alias, "version": number}
            for alias, number in self.models[holder["name"]]["aliases"].items()
            if holder.get("version", number) == number
        ]
        tags = [{"key": key, "value": value} for key, value in holder["tags"].items()]
        kind = "model_version" if "version" in holder else "registered_model"
        return {kind: holder | {"tags": tags, "aliases": aliases}}

    def _new(self, name, given):
        now = int(time.time() * 1000)
        made = {"name": name, "tags": {}, "creation_timestamp": now, "last_updated_timestamp": now}
        set_tags(made, given.get("tags", []))
        return made

    def post_registered_models_create(self, given):
        name = given["name"].lower()
        if name.count(".") != 2:
            raise ApiError("Please specify all three levels of the model's name.")
        if name in self.models:
            raise ApiError(f"{name} already exists.", "RESOURCE_ALREADY_EXISTS")
        self.models[name] = self._new(name, given) | {"aliases": {}, "count": 0}
        return self._shown(self.models[name])

    def get_registered_models_get(self, given):
        return self._shown(self._model(given))

    def patch_registered_models_update(self, given):
        self._model(given)["description"] = given["description"]
        return self._shown(self._model(given))

    def get_registered_models_search(self, given):
        return page_of("registered_models", list(self.models.values()), given)

    def post_registered_models_set_tag(self, given):
        set_tags(self._model(given), [given])

    def delete_registered_models_delete_tag(self, given):
        self._model(given)["tags"].pop(given["key"], None)

    def post_registered_models_alias(self, given):
        self._model(given)["aliases"][given["alias"].lower()] = self._version(given)["version"]

    def get_registered_models_alias(self, given):
        number = self._model(given)["aliases"].get(given["alias"].lower())
        return self._shown(self._version(given | {"version": number}))

    def delete_registered_models_alias(self, given):
        self._model(given)["aliases"].pop(given["alias"].lower(), None)

    def post_model_versions_create(self, given):
        model = self._model(given)
        made = self._new(model["name"], given)
        model["count"] += 1
        made |= {key: given.get(key, "") for key in ("source", "run_id", "description")}
        made |= {"version": str(model["count"]), "status": "PENDING_REGISTRATION"}
        made["storage_location"] = f"{self.storage}/{uuid.uuid4()}"
        self.versions[model["name"], made["version"]] = made
        return self._shown(made)

    def post_model_versions_finalize(self, given):
        self._version(given)["status"] = "READY"
        return self._shown(self._version(given))

    def get_model_versions_get(self, given):
        return self._shown(self._version(given))

    def patch_model_versions_update(self, given):
        self._version(given)["description"] = given["description"]
        return self._shown(self._version(given))

    def delete_model_versions_delete(self, given):
        found = self._version(given)
        del self.versions[found["name"], found["version"]]

    def get_model_versions_search(self, given):
        if not (match := re.fullmatch(r"name ?= ?'([^']+)'", given.get("filter", ""))):
            raise ApiError("The filter must be name = 'model_name'.")
        name = self._model({"name": match[1]})["name"]
        found = [each for key, each in self.versions.items() if key[0] == name]
        return page_of("model_versions", found, given)

    def post_model_versions_set_tag(self, given):
        set_tags(self._version(given), [given])

    def delete_model_versions_delete_tag(self, given):
        self._version(given)["tags"].pop(given["key"], None)

    def get_model_versions_get_download_uri(self, given):
        return {"artifact_uri": self._version(given)["storage_location"]}

    def post_model_versions_generate_temporary_credentials(self, given):
        keys = dict.fromkeys(("access_key_id", "secret_access_key", "session_token"), "dummy")
        return {"credentials": {"aws_temp_credentials": keys}}


def _app(catalog, tracking):
    app = Flask(__name__)
    app.register_error_handler(ApiError, lambda error: error.answer)

    @app.route("/<path:path>", methods=["GET", "POST", "PATCH", "DELETE", "PUT"])
    def answer(path):
        if not path.startswith("api/2.0/mlflow/"):
            raise ApiError("No such route.", "ENDPOINT_NOT_FOUND", 404)
        if time.monotonic() < catalog.limited_until:
            return {"error_code": "REQUEST_LIMIT_EXCEEDED"}, 429, {"Retry-After": "1"}
        given = request.args.to_dict() | (request.get_json(silent=True) or {})
        _, is_catalog, route = path.partition("unity-catalog/")
        if ":" in route:
            return {}  # no optional feature is on
        if is_catalog:
            return (
                getattr(catalog, re.sub(r"\W", "_", f"{request.method.lower()}/{route}"))(given)
                or {}
            )
        if (
            "experiments/" in path
            and given.get("name", given.get("experiment_name", "/"))[0] != "/"
        ):
            raise ApiError("An experiment name must be an absolute path within the workspace.")
        headers = {"Content-Type": "application/json"}
        got = requests.request(
            request.method, tracking + request.full_path, data=request.data, headers=headers
        )
        return Response(got.content, got.status_code, {"x-databricks-org-id": "1"})

    return app


@contextmanager
def workspace(tracking, storage):
    """Yields the catalog, with the workspace's ``address``."""
    catalog = Catalog(storage)
    server = make_server("127.0.0.1", 0, _app(catalog, tracking), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    catalog.address = f"http://127.0.0.1:{server.port}"
    try:
        yield catalog
    finally:
        server.shutdown()
