"""Settle which findings a run scores, and where each test set holds their labels."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from candor_registry.config import Config, FindingSettings
from candor_registry.data.labels.discovery import discover_findings
from candor_registry.data.labels.values import token
from candor_registry.data.set_settings import SetSettings
from candor_registry.data.settings import ALL_FINDINGS, NONE, DataSettings, FindingSource
from candor_registry.data.tables.row_selection import filtered, open_table
from candor_registry.errors import DataError, InputError, did_you_mean, excerpt, format_list
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.subgroups import DATA_SET

logger = logging.getLogger(__name__)

FROM_ALL = {"findings": ALL_FINDINGS}
"""Kept in a policy for which `all` skipped columns, so that runs that inherit from it say so."""

Findings = dict[str, FindingSettings]
Sources = dict[str, FindingSource | None]
"""By a finding's name in lower case. None where a test set does not label it."""

_DEFINITION = set(FindingSource.model_fields)


def complete_findings(config: Config, previous: Policy | None) -> Config:
    """Spell out `all`, and take from the policy what the config does not say of its findings.

    Each test set then has an entry for every finding.
    """
    if config.test_sets:
        return _with_sets_completed(config, previous)
    if every := _every(config.findings):
        found = _discover(config.data, every)
        logger.info("`%s` stands for %s.", ALL_FINDINGS, _listed(found))
        config = config.with_all_spelt_out(
            _with_found(config.findings, found), from_all=every.column is None
        )
    return _with_inherited(config, previous)


def stored_definitions(config: Config) -> dict[str, str]:
    """Return how a completed config's test sets differ from its ``findings``, for the policy."""
    return {
        _definition_key(each.name, name): source.model_dump_json(exclude_none=True)
        if source
        else NONE
        for each in config.test_sets
        for name, source in each.findings.items()
        if source != _source(config.findings[name])
    }


def _definition_key(test_set: str, finding: str) -> str:
    """Return the key of a test set's own definition of a finding, in a policy's settings."""
    return f"{test_set}.findings.{finding}"


def no_longer_labelled(old: Policy, new: Policy) -> list[tuple[str, str]]:
    """List each test set and gated finding that ``old`` has labels for, and ``new`` does not."""
    sets = old.data.subgroups[DATA_SET].sizes if DATA_SET in old.data.subgroups else ()
    return [
        (test_set, finding)
        for test_set, _ in sets
        for finding in old.gated
        if new.data.settings.get(key := _definition_key(test_set, finding)) == NONE
        and old.data.settings.get(key) != NONE
    ]


def _listed(found: Mapping[str, object]) -> str:
    return format_list(list(map(excerpt, found)), 30)


def _source(finding: FindingSource) -> FindingSource:
    return FindingSource(**finding.model_dump(include=_DEFINITION, exclude_none=True))


def _every(findings: Mapping[str, FindingSource | None]) -> FindingSource | None:
    """Return the entry `all`, unless its ``values`` make it an ordinary finding."""
    every = findings.get(ALL_FINDINGS)
    return None if every is None or every.values else every


def _discover(
    data: DataSettings, every: FindingSource, *, may_be_empty: bool = False
) -> dict[str, FindingSource]:
    """Return the findings that `all` stands for in one label file."""
    table = filtered(open_table(data), data)
    found = discover_findings(table, data, every.column)
    if not found and not may_be_empty:
        raise DataError(
            f"`{ALL_FINDINGS}` finds no finding in {table.file}. If a column holds classes or "
            f"lists, name it: `findings: {{{ALL_FINDINGS}: {{column: NAME}}}}`."
        )
    if not every.negative:
        return found
    return {  # `negative` on `all` is for the classes that it finds
        name: source.model_copy(update={"negative": every.negative}) if source.values else source
        for name, source in found.items()
        if not (source.values and token(source.values[0]) in map(token, every.negative))
    }


def _with_found(given: Findings, found: Mapping[str, FindingSource]) -> Findings:
    """Replace `all` by what was found. Its part of the rule is their default."""
    every = given[ALL_FINDINGS] if _every(given) else FindingSettings()
    named = {name.casefold(): (name, each) for name, each in given.items() if each is not every}
    defaults = {key: value for key, value in every.given().items() if key not in _DEFINITION}
    findings = {}
    for name, source in found.items():
        spelling, own = named.pop(name.casefold(), (name, FindingSettings()))
        definition = {} if own.column or own.values else source.given()
        findings[spelling] = FindingSettings(**(defaults | definition | own.given()))
    return findings | dict(named.values())


def _with_inherited(config: Config, previous: Policy | None) -> Config:
    if previous is None:
        return config
    inherited = {
        name: FindingSettings(**finding.model_dump(include=set(FindingSettings.model_fields)))
        for name, finding in previous.findings.items()
    }
    if not config.findings and FROM_ALL.items() <= previous.data.settings.items():
        config = config.with_all_spelt_out(inherited, from_all=True)
    spelling = {name.casefold(): name for name in inherited}
    findings = {}
    for name, settings in config.findings.items():
        known = spelling.get(name.casefold())
        given = settings.given()
        if given.keys() & {"column", "values"}:  # with `negative`, these make one definition
            given |= {key: getattr(settings, key) for key in _DEFINITION}
        findings[known or name] = inherited[known].model_copy(update=given) if known else settings
    return config.model_copy(update={"findings": findings or inherited})


@contextmanager
def _naming(test_set: SetSettings) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"Test set {test_set.name}: {error}") from None


def _with_sets_completed(config: Config, previous: Policy | None) -> Config:
    top_all = _every(config.findings)
    top = {n.casefold(): each for n, each in config.findings.items() if each is not top_all}
    takes_found = bool(top_all) or not config.findings
    added, from_all, own = dict[str, str](), False, list[Sources]()
    for each in config.test_sets:
        with _naming(each):
            sources, found = _own_sources(each, top, top_all)
        own.append(sources)
        if found and takes_found:
            logger.info("In %s, `%s` stands for %s.", each.name, ALL_FINDINGS, _listed(found))
            from_all |= (_every(each.findings) or top_all or FindingSource()).column is None
        named = [n for n, source in each.findings.items() if source and n.casefold() in sources]
        for name in (*(found if takes_found else ()), *named):
            added.setdefault(name.casefold(), name)
    if top_all and not added:
        raise DataError(
            f"`{ALL_FINDINGS}` finds no finding in any test set. If a column holds classes or "
            f"lists, name it under that set: `findings: {{{ALL_FINDINGS}: {{column: NAME}}}}`."
        )
    if not config.findings:
        config = _with_inherited(config, previous)
    findings = _with_found(config.findings, dict.fromkeys(added.values(), FindingSource()))
    findings = findings if top_all else config.findings | findings  # keeps the config's order
    config = config.with_all_spelt_out(findings, from_all=from_all or config.findings_are_from_all)
    config = _with_inherited(config, previous)
    if not config.findings:
        raise InputError(
            f"No finding is named. Add --finding NAME or a `findings` list. --finding "
            f"{ALL_FINDINGS} takes every one that a test set holds."
        )
    sets = []
    for each, sources in zip(config.test_sets, own, strict=True):
        with _naming(each):
            entries = _entries(each, sources, config.findings, top, previous, bool(top_all))
        sets.append(each.model_copy(update={"findings": entries}))
    if nowhere := [name for name in config.findings if not any(s.findings[name] for s in sets)]:
        raise DataError(
            f"No test set labels {format_list(nowhere)}. Check the spelling, or give a `column` "
            "under the `findings` of a set that does."
        )
    return config.model_copy(update={"test_sets": tuple(sets)})


def _own_sources(
    test_set: SetSettings, top: Findings, top_all: FindingSource | None
) -> tuple[Sources, dict[str, FindingSource]]:
    """Return the definitions that a test set gives or that `all` finds there, and the latter."""
    own_all = _every(test_set.findings)
    every, sources = own_all or top_all, Sources()
    found = _discover(test_set, every, may_be_empty=not own_all) if every else {}
    for name, source in found.items():
        given = FindingSource() if own_all else _source(top.get(name.casefold(), FindingSource()))
        if not (given.column or given.values):
            sources[name.casefold()] = source.model_copy(update=given.given())
    named = {
        name: each for name, each in test_set.findings.items() if not own_all or each is not own_all
    }
    return sources | {name.casefold(): each for name, each in named.items()}, found


def _entries(
    test_set: SetSettings,
    own: Sources,
    findings: Findings,
    top: Findings,
    previous: Policy | None,
    top_has_all: bool,
) -> dict[str, FindingSource | None]:
    """Return where a test set holds each finding: as it says, or the policy, or ``findings``."""
    entries, missing, table = dict[str, FindingSource | None](), [], None
    stored = previous.data.settings if previous else {}
    discovers = top_has_all or _every(test_set.findings)
    for name, finding in findings.items():
        given = top.get(name.casefold())
        before = stored.get(_definition_key(test_set.name, name))
        if name.casefold() in own:
            entries[name] = own[name.casefold()]
        elif before not in (None, NONE) and not (given and (given.column or given.values)):
            changed = _source(given).given() if given else {}
            entries[name] = FindingSource(**json.loads(str(before)) | changed)
        else:
            table = table or open_table(test_set)
            column = finding.column or name
            entries[name] = _source(finding) if table.matching(column) else None
            # A column that is only spelt otherwise must not take this set out of the gate.
            is_expected = given or (previous and name in previous.findings)
            if not entries[name] and is_expected and not discovers and before != NONE:
                missing.append((name, did_you_mean(column, table.columns)))
    if missing:
        names, (first, hint) = [name for name, _ in missing], missing[0]
        raise DataError(
            f"It has no column for {format_list(names, 30)}.{hint} Under this set's `findings`, "
            f"write `{first}: {{column: NAME}}`, or `{first}: {NONE}` if the set does not label it."
        )
    if not any(entries.values()):
        raise DataError(
            f"It labels none of the findings ({_listed(findings)}). Say where they are under its "
            "`findings`, or remove the set."
        )
    return entries
