"""Stratified folds that never split a patient."""

import numpy as np

from candor_registry.diagnostics.base import SEED, Flags
from candor_registry.metric.inputs import Integers

FOLDS = 5
TOO_FEW = f"A head needs {FOLDS} patients of each label in the counted sites, one for each fold."


def patient_folds(positive: Flags, patients: Integers, sites: Integers) -> Integers:
    """Return each image's fold. With `FOLDS` patients of each label, every fold has both labels.

    scikit-learn's StratifiedGroupKFold does not promise that, and takes minutes on a large set.
    """
    _, first, patient = np.unique(patients, return_index=True, return_inverse=True)
    has_positive = np.bincount(patient, positive) > 0
    has_negative = np.bincount(patient, ~positive) > 0
    # Patients with both labels stand in the middle, so each label's patients are dealt in a row.
    kind = has_negative.astype(np.intp) - has_positive
    shuffled = np.random.default_rng(SEED).permutation(len(first))
    fold = np.empty(len(first), dtype=np.intp)
    fold[np.lexsort((shuffled, sites[first], kind))] = np.arange(len(first)) % FOLDS
    return fold[patient]
