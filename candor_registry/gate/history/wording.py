"""The history in sentences."""

from datetime import UTC, datetime

from candor_registry.errors import format_list
from candor_registry.gate.history.events import Event, History


def time_text(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}" if time else "unknown"


def who(event: Event) -> str:
    """Return who did it, with the account on the server if that has another name."""
    if event.by and event.account and event.account != event.by:
        return f"{event.by} (as {event.account})"
    return event.by or "unknown"


def sentence(event: Event) -> str:
    """Return what happened, and what it rested on, without its time and author."""
    entry = event.entry
    parts = [_what(event)]
    is_found = entry.via == "found"
    if is_found:
        when = f"on {time_text(entry.at)[:10]}" if event.numbers else "today"
        parts.append(f"Not recorded at the time, but found {when}.")
    # A verdict from the day on which scores were found says nothing about their own day.
    is_judged = entry.action in ("evaluation", "waiver") and not is_found
    if entry.verdict and (event.is_promotion or is_judged):
        parts.append(_verdict(event))
    if event.is_damaged:
        parts.append("This entry cannot be trusted.")
    return " ".join(parts)


def start_sentence(history: History) -> str:
    """Return where the history starts."""
    if history.started_at is None:
        return (
            f"No history of {history.model} is stored, so this is only what it holds now. "
            "The next change starts one."
        )
    start = f"The history of {history.model} starts on {time_text(history.started_at)} UTC"
    if history.from_creation:
        return f"{start}, with its first policy."
    return f"{start}. Of the time before, only what the model still held then is known."


def _what(event: Event) -> str:
    entry = event.entry
    version, name = f"Version {entry.version}", entry.name
    match entry.action:
        case "policy":
            return _policy(event)
        case "evaluation":
            encoder = (event.record.name or event.record.encoder) if event.record else "unreadable"
            if entry.version is None:
                return f"{encoder} was evaluated, and the scores went to no version."
            return f"{version} ({encoder}) was evaluated."
        case "waiver" | "waiver_withdrawn":
            return _waiver(event)
        case "alias":
            holder = f", in place of version {entry.previous}" if entry.previous else ""
            return f"{version} became @{name}{holder}."
        case "alias_removed":
            return f"@{name} was removed" + (f" from {version.lower()}." if entry.version else ".")
        case "stage":
            origin = f" from {entry.previous}" if entry.previous not in (None, "None") else ""
            return f"{version} moved{origin} to {'no stage' if name == 'None' else name}."
        case _:
            return {
                "record_removed": f"{version} lost its record.",
                "copy": f"{version} was made as a copy of {entry.other}.",
                "copy_sent": f"{version} was copied to {entry.other}.",
                "version_deleted": f"{version} was deleted.",
                "resigned": "The history was signed with a new key.",
            }[entry.action]


def _policy(event: Event) -> str:
    if (policy := event.policy) is None:
        return "The policy was removed, or cannot be read."
    return (
        f"Policy {policy.serial} was set: it gates {format_list(policy.gated)}, on "
        f"{policy.data.images:,} {policy.data.unit}s ({(policy.data.fingerprint or 'unread')[:8]})."
    )


def _waiver(event: Event) -> str:
    entry, waiver = event.entry, event.waiver
    subject = waiver.subject if waiver else entry.name
    if entry.action == "waiver_withdrawn":
        return f"Version {entry.version} lost its waiver for {subject}."
    if waiver is None:
        return f"Version {entry.version} got a waiver that cannot be read, in {subject}."
    approved = f", approved by {waiver.by}" if waiver.by else ""
    return (
        f"Version {entry.version} got a waiver for {subject} until {waiver.until}{approved}: "
        f'"{waiver.reason}".'
    )


def _verdict(event: Event) -> str:
    entry = event.entry
    text = "When found, it" if entry.via == "found" else "It"
    text += " passed" if entry.verdict == "pass" else " was blocked"
    if event.policy:
        text += f" under policy {event.policy.serial}"
    if event.record and entry.action != "evaluation":
        text += f", on the scores of {time_text(event.record.scored_at)}"
    if event.waivers and entry.action != "waiver":
        text += f", with a waiver for {format_list([each.subject for each in event.waivers])}"
    return " ".join([f"{text}.", *entry.reasons[:1]])
