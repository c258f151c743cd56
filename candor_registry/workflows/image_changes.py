"""Explain a difference between a policy and the data that lies in the images."""

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.corrections import why_fingerprint_changed
from candor_registry.data.images.image_files import READABLE, ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.errors import DataError, format_list, pluralise
from candor_registry.gate.schema.policy import REREAD, Policy


def reread_note(dataset: Dataset, previous: Policy | None) -> dict[str, str]:
    """Return the policy's note on why the same files have a new fingerprint, if they do."""
    if previous is None or previous.data.fingerprint is None:
        return {}
    fingerprint, settings = previous.data.fingerprint, previous.data.settings
    if fingerprint == dataset.fingerprint:
        return {REREAD: settings[REREAD]} if REREAD in settings else {}
    bits = settings.get("bits", "")
    why = why_fingerprint_changed(dataset, fingerprint, int(bits) if bits.isdecimal() else None)
    return {REREAD: f"{fingerprint} {why}"} if why else {}


def _undecodable(dataset: Dataset, track: ProgressTracker) -> list[ImageFile]:
    names = [file.name for file in dataset.files or ()]
    if not names:
        return []
    decoding = dataset.settings.decoding
    files = inspect_images(names, dataset.image_folder, track, decode=True, decoding=decoding)
    return [file for file in files if file.state != READABLE]


def check_no_image_is_damaged(
    stored: Policy, draft: Policy, dataset: Dataset, track: ProgressTracker
) -> None:
    """Name the damaged images if the data differs from the policy, which must not follow them."""
    if draft.data.fingerprint == stored.data.fingerprint or draft.data.why_reread(
        stored.data.fingerprint
    ):
        return
    # If none is lost, the skipped images are those that the policy was set without.
    damaged = list(dataset.bad_images) if draft.data.images < stored.data.images else []
    listed = [f"{file.name} {file.state}" for file in damaged]
    for name, part in () if listed else (dataset.test_sets or {"": dataset}).items():
        where = f" of test set {name}" if name else ""
        listed += [f"{file.name}{where} {file.state}" for file in _undecodable(part, track)]
    if listed := list(dict.fromkeys(listed)):
        raise DataError(
            f"The data differs from the policy of {stored.model}, and "
            f"{pluralise(len(listed), 'image')} cannot be used: {format_list(listed, 20)}. "
            "Restore what is missing or damaged, and keep the policy. For an image that is "
            "meant to be left out, remove its row."
        )
