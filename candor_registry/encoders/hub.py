"""Pin a Hub repository to a commit and fetch the files that are needed."""

import logging
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.file_download import repo_folder_name

from candor_registry.encoders.checkpoint import CONFIG, needed_files
from candor_registry.errors import CandorError, InputError, first_line

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 15


def fetch(repository: str, revision: str | None) -> tuple[Path, list[str]]:
    """The snapshot's folder, which is named after its commit, and the files to use in it."""
    try:
        info = huggingface_hub.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
        files = needed_files(repository, [file.rfilename for file in info.siblings or ()])
        paths = [
            Path(huggingface_hub.hf_hub_download(repository, file, revision=info.sha))
            for file in files
        ]
    except CandorError:
        raise
    except Exception as error:
        failure = _explain(error, repository, revision)
        if isinstance(failure, InputError) or not (cached := _cached(repository, revision)):
            raise failure from error
        if not huggingface_hub.is_offline_mode():
            logger.warning("The Hub is not available, so %s comes from its cache.", repository)
        return cached
    _remember(repository, revision or "main", paths[0].parent.name)
    return paths[0].parent, files


def _remember(repository: str, revision: str, commit: str) -> None:
    """Files fetched by commit leave no note of the branch, and working offline needs one."""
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


def _cached(repository: str, revision: str | None) -> tuple[Path, list[str]] | None:
    config = huggingface_hub.try_to_load_from_cache(repository, CONFIG, revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    try:
        return folder, needed_files(repository, [path.name for path in folder.iterdir()])
    except InputError:
        return None


def _explain(error: Exception, repository: str, revision: str | None) -> CandorError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, hub_errors.HFValidationError):
        return InputError(f"{repository!r} is not a valid Hub name. Write it as owner/name.")
    if isinstance(error, hub_errors.GatedRepoError):
        return InputError(
            f"{repository} is gated. Accept its terms on huggingface.co, and set HF_TOKEN to a "
            "token of that account."
        )
    if isinstance(error, hub_errors.RevisionNotFoundError) or (status == 404 and revision):
        return InputError(f"The Hub has no revision {revision!r} of {repository}. Check both.")
    if status in (401, 403, 404):
        return InputError(
            f"{repository} is neither a folder nor a Hub repository that you can read "
            f"(HTTP {status}). Check the name; for a private repository, set HF_TOKEN."
        )
    if status == 429:
        return CandorError(f"The Hub is limiting requests for {repository}. Wait, or set HF_TOKEN.")
    if isinstance(error, hub_errors.OfflineModeIsEnabled):
        return CandorError(f"{repository} is not in the Hub cache, and HF_HUB_OFFLINE is set.")
    return CandorError(
        f"{repository} cannot be fetched from the Hub: {first_line(error)}. Check the network "
        "and the disk, or give a local folder instead."
    )
