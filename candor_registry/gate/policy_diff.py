"""What differs between two policies, in words."""

from collections.abc import Iterator, Mapping

from candor_registry.gate.schema.policy import BY_IDS, REREAD, Policy, PolicyData, PolicyFinding
from candor_registry.gate.schema.subgroups import DATA_SET, rule_for


def changes(old: Policy, new: Policy) -> list[str]:
    """List the differences that bear on a verdict. A renamed column, for one, is no change."""
    data = list(_data_changes(old.data, new.data))
    findings = [
        f"finding {name}: {'added' if name in new.findings else 'removed'}"
        for name in sorted(old.findings.keys() ^ new.findings.keys())
    ]
    same_images = new.data.fingerprint is not None and not data
    for name in old.findings.keys() & new.findings.keys():
        found = _finding_changes(old.findings[name], new.findings[name], same_images)
        findings += [f"finding {name}: {change}" for change in found]
    settings = _shared_settings(old, new), _shared_settings(new, old)
    reading = _changed(*settings, "data.") if data or findings else []
    reading = [line for line in reading if not line.startswith(f"data.{REREAD}:")]
    before, after = (each.rule.model_dump(exclude={"subgroups"}) for each in (old, new))
    rule = _changed(before, after, "gate.")
    subgroups = _subgroup_changes(old, new, same_images)
    return [*_set_changes(old, new), *reading, *data, *sorted(findings), *subgroups, *rule]


def no_longer_gated(old: Policy, new: Policy) -> list[str]:
    """List the findings that ``old`` gates, and that ``new`` lacks or does not gate."""
    return [name for name in old.gated if name not in new.gated]


def dropped_sets(old: Policy, new: Policy) -> list[str]:
    """List the test sets that ``old`` has and ``new`` lacks. A renamed one is not among them."""
    kept = _set_sizes(new).keys() | _renamed_sets(old, new).keys()
    return [name for name in _set_sizes(old) if name not in kept]


def _set_sizes(policy: Policy) -> dict[str, int]:
    attribute = policy.data.subgroups.get(DATA_SET)
    return dict(attribute.sizes) if attribute else {}


def _renamed_sets(old: Policy, new: Policy) -> dict[str, str]:
    """Return the new name of each test set whose data is the same and whose name is not."""
    before, after = _set_sizes(old), _set_sizes(new)
    if new.data.fingerprint != old.data.fingerprint or len(before) != len(after):
        return {}
    gone, come = ({n: a[n] for n in a if n not in b} for a, b in ((before, after), (after, before)))
    if sorted(gone.values()) != sorted(come.values()):
        return {}
    return dict(
        zip(sorted(gone, key=gone.__getitem__), sorted(come, key=come.__getitem__), strict=True)
    )


def _shared_settings(policy: Policy, other: Policy) -> dict[str, str]:
    """Return how the labels are read, but for a test set that only this policy has."""
    own, others = _set_sizes(policy), _set_sizes(other)
    if bool(own) != bool(others):
        return {}
    only_here = tuple(f"{name}." for name in own if name not in others)
    return {k: v for k, v in policy.data.settings.items() if not k.startswith(only_here)}


def _set_changes(old: Policy, new: Policy) -> Iterator[str]:
    renamed = _renamed_sets(old, new)
    yield from (f"test set {name}: renamed to {now}" for name, now in renamed.items())
    yield from (f"test set {name}: removed" for name in dropped_sets(old, new))
    for name in _set_sizes(new):
        if name not in (*_set_sizes(old), *renamed.values()):
            yield f"test set {name}: added"


def _subgroup_changes(old: Policy, new: Policy, same_images: bool) -> Iterator[str]:
    rules = [
        {name: rule_for(name, each.rule.subgroups) for name in each.data.subgroups}
        for each in (old, new)
    ]
    yield from _changed(rules[0], rules[1], "gate.subgroups.")
    for name, before in old.data.subgroups.items():
        if after := new.data.subgroups.get(name):
            was, now = dict(before.sizes), dict(after.sizes)
            if name == DATA_SET and was.keys() != now.keys():  # `_set_changes` has said so
                continue
            sizes = _changed(was, now, f"cases in {name}=")
            yield from sizes
            if same_images and not sizes and before.digest != after.digest:
                yield f"other cases are in the subgroups by {name}"


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(value)}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "not set" if value is None else str(value)


def _changed(old: Mapping[str, object], new: Mapping[str, object], prefix: str = "") -> list[str]:
    return [
        f"{prefix}{key}: {_shown(old.get(key))} -> {_shown(new.get(key))}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]


def _data_changes(old: PolicyData, new: PolicyData) -> Iterator[str]:
    counts = {"images", "patients", "sites"}
    if new.fingerprint is None and None not in (old.patients, new.patients):
        counts.remove("patients")  # copies of one image join patients, which takes the images
    changed_counts = _changed(old.model_dump(include=counts), new.model_dump(include=counts))
    yield from changed_counts
    if why := new.why_reread(old.fingerprint):
        yield f"the files are the same, but {why}"
    elif not changed_counts and new.fingerprint not in (None, old.fingerprint):
        what = "the set of ids" if BY_IDS in new.settings else "the images' content"
        yield f"{what}, or which patient or site they belong to, differs"


def _finding_changes(old: PolicyFinding, new: PolicyFinding, same_images: bool) -> list[str]:
    def differing(*names: str) -> list[str]:
        before, after = ({name: getattr(each, name) for name in names} for each in (old, new))
        return _changed(before, after)

    found = differing("positives", "negatives")
    if same_images and not found and old.labels != new.labels:
        found.append("other images are positive")
    if found:  # a definition that gives the same labels is no change
        found = differing("negative") + found
    return found + differing("gated", "gate", "max_score", "max_positive_rate")
