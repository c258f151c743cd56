"""Load the data that a config names: one label file, or each of its test sets."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from candor_registry._utils.progress import ProgressTracker, no_progress
from candor_registry.config import Config
from candor_registry.data.combined import combine
from candor_registry.data.dataset import Dataset, load_dataset
from candor_registry.data.set_decoding import check_one_decoding
from candor_registry.data.set_overlap import check_sets_are_apart
from candor_registry.data.validation.checks import CheckResult
from candor_registry.errors import DataError

OnChecked = Callable[[Mapping[str, Sequence[CheckResult] | None]], None]
"""Is given the checks' results by test set, or under "". A set that is not yet checked has None."""


def load_data(
    config: Config,
    *,
    needs_images: bool = True,
    needs_findings: bool = True,
    decode_all: bool = False,
    track: ProgressTracker = no_progress,
    on_checked: OnChecked | None = None,
) -> Dataset:
    """Return the cases to score, for a config that `complete_config` returned.

    The options are those of `load_dataset`. A `DataError` lists what is wrong with every set.
    """
    checked: dict[str, Sequence[CheckResult] | None] = {e.name: None for e in config.test_sets}

    def report(name: str, results: Sequence[CheckResult]) -> None:
        checked[name] = results
        if on_checked:
            on_checked(checked)

    load = partial(
        load_dataset,
        needs_images=needs_images,
        needs_findings=needs_findings,
        decode_all=decode_all,
        from_all=config.findings_are_from_all,
        track=track,
    )
    if not config.test_sets:
        return load(config.data, config.findings, on_checked=partial(report, ""))
    parts, problems = {}, []
    for each in config.test_sets:
        labelled = {name: source for name, source in each.findings.items() if source}
        try:
            parts[each.name] = load(each, labelled, on_checked=partial(report, each.name))
        except DataError as error:
            problems.append(f"Test set {each.name}: {error}")
    if problems:
        raise DataError("\n".join(problems))
    notes = check_sets_are_apart(parts, track)
    if config.model and needs_images:
        check_one_decoding(parts, config.model)
    return combine(parts, list(config.findings), notes)
