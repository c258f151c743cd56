"""Subgroups for the evaluator: parted as `evaluate` parts them, and each scored on its own rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from candor_registry.config import Config
from candor_registry.data.sources.listing import Ids, Listing
from candor_registry.data.subgroups import Attribute, read_subgroups
from candor_registry.data.tables.table import Table
from candor_registry.errors import InputError, did_you_mean
from candor_registry.gate.builders import build_attribute_record
from candor_registry.gate.schema.record import AttributeRecord
from candor_registry.metric.api import candor_scores
from candor_registry.metric.inputs import Floats, Integers


def check_subgroups(config: Config) -> None:
    """Refuse subgroups that need more than a column, and a rule that would check nothing."""
    sources, rules = config.data.subgroups, config.gate.subgroups
    if any(source.column is None or source.pattern for source in sources.values()):
        raise InputError(
            "The evaluator reads subgroups from whole columns, so leave out `dicom` and `pattern`."
        )
    for name, rule in rules.items() if isinstance(rules, dict) else ():
        if rule != "report" and name not in sources:
            raise InputError(
                f"gate.subgroups is {rule} for {name}, which `subgroups` in evaluator_config does "
                f"not name.{did_you_mean(name, sources)} Name a column there and gate that."
            )
    gates_all = isinstance(rules, str) and rules != "report"
    if not sources and (gates_all or "weak_subgroup" in config.gate.deny):
        raise InputError(
            "`gate` has a rule for subgroups, but none is named, so it would check nothing. "
            "Name their columns under `subgroups` in evaluator_config."
        )


def attributes_in(
    columns: Mapping[str, "pd.Series[Any]"], config: Config, patients: Integers
) -> dict[str, Attribute]:
    """Part the rows by each attribute's column. An error names a row by its position."""
    rows, sources = np.arange(len(patients)), config.data.subgroups
    texts = {
        name: Ids(sources[name], np.where(cells.isna(), "", cells.astype(object).map(str)))
        for name, cells in columns.items()
    }
    listing = Listing(
        table=Table(Path("the data"), pd.DataFrame(index=rows), rows),
        folder=Path(),
        images=None,
        files=None,
        patient=None,
        sites=(),
        subgroups=texts,
        case=None,
    )
    return read_subgroups(listing, sources, (), rows, patients)


def score_attribute(
    attribute: Attribute, vectors: Any, labels: Mapping[str, Floats], patients: Integers, sites: Any
) -> AttributeRecord:
    """Score every finding in each of the attribute's subgroups."""
    scores, labelled = {}, {}
    for code, value in enumerate(attribute.names):
        rows = np.flatnonzero(attribute.codes == code)
        own = {name: column[rows] for name, column in labels.items()}
        own_sites = None if sites is None else np.asarray(sites)[rows]
        found = candor_scores(vectors[rows], own, patients=patients[rows], sites=own_sites)
        scores[value] = list(found.values())
        labelled[value] = [int(np.count_nonzero(~np.isnan(column))) for column in own.values()]
    return build_attribute_record(attribute.digest, list(labels), scores, labelled)
