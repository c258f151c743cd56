"""Find the ids that tie several images to one patient, when the config names none."""

import re
from collections.abc import Collection, Iterator

import pandas as pd

from candor_registry.data.labels import headers
from candor_registry.data.labels.values import is_binary, is_missing_mark
from candor_registry.data.settings import IdSource
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import Table, normalise_text

_SIDE = "left|right|od|os|l|r"
# Each is a `pattern` that takes the part which several images' names share.
_SHARED_PARTS = (
    r"(TCGA-\w\w-\w{4})",  # TCGA-A2-A0CM-01Z-00-DX1, of which A2 is only the hospital
    r"(?:^|/)([^/]*?\d)[-_][^/]*$",  # 10_left.png, 00000013_005.png
    r"(?:^|/)([^/]*?\d)(?: |\.\d+\.|[a-z]\.)[^/]*$",  # 10 (2).png, 10.2.png, 10b.png
    rf"(?i)(?:^|/)([^/]+?)(?:[-_ ]|(?<=\d))(?:{_SIDE})(?![a-z\d])[^/]*$",  # abc_left.png, 10L.png
    rf"(?i)(?:^|/)(?:{_SIDE})[-_ ]([^/.]+)[^/]*$",  # left_10.png
    r"(?:^|/)([^/]*\d[^/]*)/[^/]+$",  # 0010/front.png
    r"(?:^|/)([^/]*\d[^/]*)/[^/]+/[^/]+$",  # 0010/study1/front.png
    r"(?i)((?:case|vol|volume|scan|slide|video|person)[-_]?\d+)",  # slice3_vol10.png
)
_SERIAL_NUMBER = re.compile(r"([^\W\d]+[-_ ]?)\d+")
_FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
_NOT_PATIENTS = (headers.SITE, headers.READER, headers.CLASS, headers.OTHER_ID)
_SAMPLE_ROWS = 1000
_NAME_LENGTH = 500
# Fewer values, or more images for each, are rather classes, batches or sites.
_MIN_IDS = 5
_MAX_IMAGES_PER_ID = 20
_MIN_SHARE_REPEATED = 0.1


def paths_name_patients(table: Table, column: str) -> bool:
    sample = table.cells[column].head(_SAMPLE_ROWS)
    return sum(bool(re.search(headers.PATIENT_IN_PATH, path)) for path in sample) > len(sample) / 2


def repeated_ids(
    table: Table, path: str | None, taken: Collection[str | None], case: str | None = None
) -> list[IdSource]:
    """Return the columns, or else the parts of names, that look like an id which images share.

    A lesion, study or slide belongs to one patient, so its id leaks as a patient's does.
    ``taken`` are the columns that the config gives another role. With the column of a ``case``,
    only an id that several cases share counts.
    """
    cells = table.cells.loc[:, ~table.cells.columns.duplicated(keep=False)]
    if case is not None and case in cells:
        return _ids_across_cases(cells, path, taken, case)
    return _shared_ids(cells, path, taken)


def _ids_across_cases(
    cells: pd.DataFrame, path: str | None, taken: Collection[str | None], case: str
) -> list[IdSource]:
    cases = per_value(cells[case], normalise_text)
    firsts = cells[~pd.Index(cases).duplicated()]

    def holds_for_whole_cases(source: IdSource) -> bool:  # which a tile's position does not
        ids = cells[str(source.column)]
        if source.pattern:
            ids = ids.str.replace("\\", "/").str[-_NAME_LENGTH:].str.extract(source.pattern)[0]
        return bool((ids.groupby(cases).nunique() <= 1).mean() > 0.5)

    names = map(str, cells.columns)
    varying = [name for name in names if not holds_for_whole_cases(IdSource(column=name))]
    taken = {*taken, *varying} - {case, path}
    found = _shared_ids(firsts, case, taken) or (_shared_ids(firsts, path, taken) if path else [])
    return list(filter(holds_for_whole_cases, found))


def _shared_ids(
    cells: pd.DataFrame, path: str | None, taken: Collection[str | None]
) -> list[IdSource]:
    if path in cells:
        cells = cells.drop_duplicates(path)  # an image's own rows repeat its ids, harmlessly
    free = [cells[name] for name in cells if name not in taken]
    whole = [IdSource(column=str(each.name)) for each in free if _is_repeated_id(each)]
    names = [each for each in free if each.name == path or _could_name_images(each, path)]
    return whole or [source for each in names for source in _shared_part(each, cells)]


def _could_name_images(cells: "pd.Series[str]", path: str | None) -> bool:
    header = str(cells.name)
    if headers.reads_as(headers.IMAGE, header):
        return True
    return path is None and not headers.is_metadata(header) and cells.is_unique


def _is_repeated_id(cells: "pd.Series[str]") -> bool:
    name = str(cells.name)
    if any(headers.reads_as(role, name) for role in _NOT_PATIENTS):
        return False
    filled = cells[cells != ""]
    ids = filled.unique()
    sample = [each for each in ids[:_SAMPLE_ROWS] if not is_missing_mark(each)]
    marks = filled.isin(set(ids[:_SAMPLE_ROWS]) - set(sample))
    if len(sample) < 2 or filled[~marks].is_unique or all(map(is_binary, sample)):
        return False
    if sum(bool(_FRACTION.fullmatch(each)) for each in sample) > len(sample) / 3:
        return headers.ends_in_id(name)  # otherwise a measurement, such as a volume
    is_group, is_id = headers.reads_as(headers.GROUP, name), headers.ends_in_id(name)
    if is_group and is_id:
        return True
    is_numbered = all(any(map(str.isdigit, each)) for each in sample)
    if len(ids) < _MIN_IDS:  # S1 and S2 are slides, but 1 and 2 may count lesions
        return is_group and all(map(_SERIAL_NUMBER.fullmatch, sample))
    if is_id or (is_group and is_numbered):
        return True
    if not is_numbered or len(ids) < max(2 * _MIN_IDS, len(filled) / _MAX_IMAGES_PER_ID):
        return False
    prefixes = {match and match[1] for match in map(_SERIAL_NUMBER.fullmatch, sample)}
    are_serials = len(prefixes) == 1 and None not in prefixes  # L0001, L0002, in any language
    return are_serials or headers.hints_at_id(name) or _stands_in_blocks(filled[~marks])


def _stands_in_blocks(ids: "pd.Series[str]") -> bool:
    """Tell whether the rows that share a value stand together, as a patient's do in an export."""
    name = str(ids.name)
    if headers.is_metadata(name) or headers.reads_as(headers.NOT_A_FINDING, name):
        return False  # the table may be sorted by age or date
    is_shared = ids.duplicated(keep=False).mean() >= _MIN_SHARE_REPEATED
    return bool(is_shared and (ids != ids.shift()).sum() == ids.nunique())


def _shared_part(names: "pd.Series[str]", table: pd.DataFrame) -> Iterator[IdSource]:
    """Yield the first pattern, if any, that takes a shared id from nearly all of these names."""
    names = names.str.replace("\\", "/").str[-_NAME_LENGTH:]
    for pattern in _SHARED_PARTS:
        if names.head(_SAMPLE_ROWS).str.extract(pattern)[0].notna().mean() < 0.9:
            continue
        ids = names.str.extract(pattern)[0]
        is_many = ids.nunique() >= max(_MIN_IDS, len(ids) / _MAX_IMAGES_PER_ID)
        is_shared = ids.dropna().duplicated(keep=False).mean() >= _MIN_SHARE_REPEATED
        is_a_column = any((cells == ids).all() for _, cells in table.items())  # such as the class
        if is_many and is_shared and not is_a_column:
            yield IdSource(column=str(names.name), pattern=pattern)
            return
