"""What an evaluation logs for the dossier: its cohort, its config and its software."""

from typing import Self

from candor_registry.data.dataset import Dataset
from candor_registry.data.filter_wording import filter_phrases
from candor_registry.gate.schema.documents import Count, Document, StrictModel


class Cohort(StrictModel):
    """What became of one label file's rows."""

    name: str | None
    """The test set's name. None if the data is not a list of sets."""
    rows_in_file: Count
    rows_added: Count
    """By joins."""
    rows_left_out: dict[str, Count]
    """By the setting that says so."""
    filters: tuple[str, ...]
    """What ``where`` keeps, without any value that could name a patient."""
    rows_merged: Count
    cases: Count
    patients: Count | None
    sites: Count

    @classmethod
    def of(cls, name: str | None, dataset: Dataset) -> Self:
        accounting = dataset.accounting
        return cls(
            name=name,
            rows_in_file=accounting.rows_in_file,
            rows_added=accounting.rows_added,
            rows_left_out={why: len(rows) for why, rows in accounting.rows_left_out.items()},
            filters=tuple(filter_phrases(dataset)),
            rows_merged=accounting.rows_merged,
            cases=len(dataset),
            patients=int(dataset.patients.max()) + 1 if dataset.patient_ids else None,
            sites=int(dataset.sites.max()) + 1,
        )


class EvaluationContext(Document):
    """How a record came about. The gate never reads it, and it holds no path and no patient id."""

    kind = "evaluation context"

    cohorts: tuple[Cohort, ...]
    notes: tuple[str, ...]
    """What else was left out or noticed in the data."""
    config: str
    """A candor.yaml that repeats the run."""
    software: str

    @classmethod
    def of(cls, dataset: Dataset, config: str, software: str) -> Self:
        cohorts = tuple(Cohort.of(name, each) for name, each in dataset.test_sets.items())
        # The cohorts count the rows that are left out, and the record holds the caveats.
        said = ("rows_left_out", "site_unused", "columns_skipped")
        return cls(
            cohorts=cohorts or (Cohort.of(None, dataset),),
            notes=tuple(note.message for note in dataset.notes if note.code not in said),
            config=config,
            software=software,
        )
