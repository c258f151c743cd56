"""Tell whether what was scored earlier saw the same pixels and copies that a data set has now."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd

from candor_registry.data.dataset import Dataset
from candor_registry.data.fingerprint import fingerprint_cases
from candor_registry.data.images.copies import join_groups
from candor_registry.data.images.data_set_scale import settled_decoding
from candor_registry.data.images.pixels import Decoding
from candor_registry.errors import pluralise


def _count_corrected(dataset: Dataset) -> int:
    return sum(file.facts.corrected for file in dataset.files or () if file.facts)


def model_decoding(dataset: Dataset) -> Decoding:
    """Return the decoding to store with a model that is scored on this data."""
    return settled_decoding(dataset.files or (), dataset.settings.decoding)


def decoding_difference(logged: Decoding, dataset: Dataset) -> str | None:
    """Return how a logged model would decode these images otherwise, to follow "It decodes"."""
    if logged.first_release:
        logged, wanted = replace(logged, first_release=False), dataset.settings.decoding
        if logged == wanted and (count := _count_corrected(dataset)):
            return f"{pluralise(count, 'image')} by a rule that has since been corrected"
    else:
        wanted = model_decoding(dataset)
    names = (each.name for each in fields(Decoding))
    others = [f"data.{name}" for name in names if getattr(logged, name) != getattr(wanted, name)]
    return f"images with another {' and '.join(others)}" if others else None


def why_fingerprint_changed(dataset: Dataset, fingerprint: str, bits: int | None) -> str | None:
    """Return the reason if the same files had that fingerprint under the first release's rules.

    ``bits`` is the setting that they were read with then.
    """
    files = dataset.files
    if not files or dataset.settings.case or dataset.settings.slices:  # it had neither
        return None
    digests, ids = [file.former_digest(bits) for file in files], dataset.patient_ids
    patients = pd.factorize(np.array(ids, dtype=object))[0] if ids else np.arange(len(files))
    patients = join_groups(patients, [file.pixel_digest or file.content_digest for file in files])
    if fingerprint_cases(digests, patients, dataset.sites, {})[0] != fingerprint:
        return None
    if count := _count_corrected(dataset):
        return f"the decoding of {pluralise(count, 'image')} was corrected"
    if digests != [file.digest for file in files]:
        setting = "window" if dataset.settings.window else "bits"
        return f"the decoding of the images changed with data.{setting}"
    return "patients were joined whose images have the same pixels in other bytes"
