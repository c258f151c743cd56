"""Pin a Hub repository to a commit and fetch the files that are needed."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import huggingface_hub
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.file_download import repo_folder_name

from candor_registry.encoders import checkpoint
from candor_registry.encoders.backends import BACKENDS
from candor_registry.encoders.hub_errors import hub_error, is_retryable, requested_wait, status_of
from candor_registry.errors import CandorError, InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_TIMEOUT_SECONDS = 15
_PAUSES = (1, 3)
# The Hub counts requests in windows of five minutes.
_LONGEST_PAUSE = 300


def check_access(repository: str, revision: str | None) -> None:
    """Raise what `fetch` would raise, without downloading anything."""
    try:
        commit, available = _list_files(repository, revision)
        # Anyone may list a gated repository, so ask for the weights' headers too.
        weights = checkpoint.weights_file(checkpoint.needed_files(repository, available))
        url = huggingface_hub.hf_hub_url(repository, weights, revision=commit)
        _with_retries(partial(huggingface_hub.get_hf_file_metadata, url, timeout=_TIMEOUT_SECONDS))
    except Exception as error:
        _fall_back_to_cache(error, repository, revision, code=False)


def fetch(repository: str, revision: str | None, *, code: bool = False) -> tuple[Path, list[str]]:
    """Download a checkpoint. Return its folder, which is named after the commit, and its files."""
    try:
        commit, available = _list_files(repository, revision)
        files = checkpoint.needed_files(repository, available, code=code)
        card = {checkpoint.MODEL_CARD} & set(available)  # it names the licence
        download = partial(huggingface_hub.hf_hub_download, repository, revision=commit)
        # The weights come last, so that a cache which holds them holds the rest too.
        for file in sorted([*files, *card], key=lambda f: not f.endswith((".json", ".py", ".md"))):
            path = _with_retries(partial(download, file), when=_is_left_to_us)
    except Exception as error:
        return _fall_back_to_cache(error, repository, revision, code=code)
    _write_ref(repository, revision or "main", commit)
    return Path(path).parent, files


def _is_left_to_us(error: Exception) -> bool:
    """Return whether to retry a download. From 1.0, the client resumes and waits by itself."""
    if isinstance(error, LocalEntryNotFoundError) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    if huggingface_hub.__version__.startswith("0."):
        return is_retryable(error)
    return (status_of(error) or 0) >= 500


def _list_files(repository: str, revision: str | None) -> tuple[str, list[str]]:
    api = huggingface_hub.HfApi()
    info = _with_retries(
        partial(api.model_info, repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    )
    if not info.sha:
        raise ValueError("the answer names no commit")
    return info.sha, [file.rfilename for file in info.siblings or ()]


def _with_retries(request: Callable[[], T], when: Callable[[Exception], bool] = is_retryable) -> T:
    for pause in _PAUSES:
        try:
            return request()
        except Exception as error:
            wait = requested_wait(error) or pause
            if not when(error) or wait > _LONGEST_PAUSE:
                raise
            status = status_of(error)
            answer = f"answers HTTP {status}" if status else "does not answer"
            logger.info("The Hub %s. Trying again in %s s.", answer, wait)
            time.sleep(wait)
    return request()


def _fall_back_to_cache(
    error: Exception, repository: str, revision: str | None, *, code: bool
) -> tuple[Path, list[str]]:
    """Return the cached checkpoint if the Hub failed. Raise if it refused, or none is cached."""
    if isinstance(error, CandorError):
        raise error
    failure = hub_error(error, repository, revision)
    if isinstance(failure, InputError) or not (cached := _cached(repository, revision, code)):
        raise failure from error
    if not huggingface_hub.constants.HF_HUB_OFFLINE:
        logger.warning("The Hub is not available, so %s comes from its cache.", repository)
    return cached


def _write_ref(repository: str, revision: str, commit: str) -> None:
    """Note the branch's commit for offline use, which fetching by commit does not do."""
    if revision == commit:
        return
    folder = repo_folder_name(repo_id=repository, repo_type="model")
    reference = Path(huggingface_hub.constants.HF_HUB_CACHE, folder, "refs", revision)
    try:
        if not reference.exists() or reference.read_text() != commit:
            reference.parent.mkdir(parents=True, exist_ok=True)
            reference.write_text(commit)
    except OSError:
        logger.debug("The Hub cache is read-only.")


def _cached(repository: str, revision: str | None, code: bool) -> tuple[Path, list[str]] | None:
    for name in dict.fromkeys(each.config for each in BACKENDS.values() if each.config):
        config = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(config, str):
            folder = Path(config).parent
            try:
                available = [path.name for path in folder.iterdir()]
                files = checkpoint.needed_files(repository, available, code=code)
                checkpoint.check_shards(repository, folder, files)
            except InputError:
                return None
            return folder, files
    return None
