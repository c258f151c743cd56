"""Put a finding's diagnosis into sentences that claim no more than was tested.

A test that finds nothing is worded as "not shown", with the range that the data leaves open.
"""

import math
from collections.abc import Iterator

from candor_registry.diagnostics.base import COLLAPSED
from candor_registry.diagnostics.controls import RandomWeightsScore, Shortcuts
from candor_registry.diagnostics.erasure import ErasureRetention
from candor_registry.diagnostics.linear_probe import ProbeAuroc
from candor_registry.diagnostics.suite import Diagnosis
from candor_registry.errors import pluralise
from candor_registry.gate.finding_rule import JudgedScore

NOTHING_TO_DROP = "The data has one site, and comparing a patient's own images changes nothing."

_CHANCE = 0.5
_CLEAR_AUROC = 0.7
_NEGLIGIBLE_AUROC = 0.6
_NEAR_CHANCE = 0.35
_HEADROOM = 0.1


def interpret(diagnosis: Diagnosis, finding: JudgedScore) -> list[str]:
    """Return the conclusion about a finding, followed by whatever else stands out."""
    return [_conclusion(diagnosis.probe_auroc, finding), *_remarks(diagnosis, finding)]


def _conclusion(probe: ProbeAuroc, finding: JudgedScore) -> str:
    if probe.reason == COLLAPSED:
        return (
            "The encoder's vectors all point the same way, so the score cannot tell any two "
            "images apart. Check its weights and preprocessing."
        )
    if finding.status == "too_few":
        return (
            "Too few of the patients count toward the score, so no conclusion is drawn about this "
            "finding. Label more patients, above all in sites that have few."
        )
    if probe.reason:
        return f"{_closeness(finding)} No classifier could be tested. {probe.reason}"
    auroc = f"AUROC {probe.value:.3f}, bounds {probe.lower:.3f} to {probe.upper:.3f}"
    if probe.lower > _CHANCE:
        return _when_a_classifier_detects_it(probe, auroc, finding)
    if finding.upper < _CHANCE:
        not_shown = f"A linear classifier was not shown to detect the finding ({auroc})."
        return f"{_closeness(finding)} {not_shown}"
    neither = "Neither the score nor a linear classifier was shown to detect this finding"
    if probe.upper < _NEGLIGIBLE_AUROC:
        return (
            f"{neither}, and such a classifier would at best be slightly better than chance "
            f"({auroc}). Try another encoder."
        )
    return (
        f"{neither} ({auroc}). That does not prove that the encoder misses it, because the bounds "
        "are wide. More labelled patients would narrow them."
    )


def _closeness(finding: JudgedScore) -> str:
    """Say what the score shows. One that beats chance can still miss a stricter policy."""
    if not finding.upper < _CHANCE:
        return "The score does not show that images with the same label lie close together."
    closer = "Images with the same label lie closer together than they would by chance"
    if finding.status == "supported":
        return f"{closer}."
    return f"{closer}, but the policy asks for more than that."


def _when_a_classifier_detects_it(probe: ProbeAuroc, auroc: str, finding: JudgedScore) -> str:
    detects = f"A linear classifier detects the finding better than chance ({auroc})."
    sentences = [_closeness(finding), detects]
    if finding.status == "supported":
        return " ".join(sentences)
    if probe.value < _CLEAR_AUROC:
        sentences.append("That estimate is low, so another encoder is worth trying.")
    elif finding.score >= _NEAR_CHANCE:
        sentences.append(
            "So a trained classifier may work on this encoder even if a search for similar "
            "images does not."
        )
    elif finding.status == "unproven":
        sentences.append("More labelled patients may bring the score's bound under its limit.")
    return " ".join(sentences)


def _remarks(diagnosis: Diagnosis, finding: JudgedScore) -> Iterator[str]:
    if finding.status == "too_few":
        return
    if diagnosis.probe_auroc.strong_head_weak_geometry:
        yield (
            "Although the classifier's AUROC is high, an image with the finding lies nearer to "
            f"one without it in {finding.positive_rate:.0%} of the score's comparisons."
        )
    if math.isfinite(diagnosis.random_weights_score.paired.upper):
        yield _against_untrained(diagnosis.random_weights_score, finding.score)
    if diagnosis.shortcuts.leaks:
        yield shortcut_sentence(diagnosis.shortcuts)
    nearest = diagnosis.unbalanced_rate
    if finding.status == "supported" and _CHANCE < nearest.value < nearest.chance:
        yield (
            f"For {nearest.value:.0%} of the images with the finding, the single most similar "
            "image is one without it. A high share is to be expected where most images lack the "
            f"finding: chance alone gives {nearest.chance:.0%}."
        )
    heads = diagnosis.selection
    if finding.status != "supported" and heads.selector.miss_rate - heads.value > _HEADROOM:
        yield (
            f"Of {pluralise(len(heads.heads), 'kind')} of classifier, the one chosen without "
            f"seeing the test labels misses {heads.selector.miss_rate:.0%} of the images with the "
            f"finding, and wrongly flags {heads.selector.false_alarm_rate:.0%} of those without. "
            "A coin toss would give 50% for both."
        )
    if diagnosis.erasure_retention.reacts_to_finding is not None:
        yield _after_painting_over(diagnosis.erasure_retention)


def _against_untrained(untrained: RandomWeightsScore, score: float) -> str:
    paired = untrained.paired
    if paired.upper < 0:
        outcome = "The encoder scores better than an untrained copy"
    elif paired.lower > 0:
        outcome = "The encoder scores worse than an untrained copy"
    else:
        outcome = "This data does not show whether the encoder beats an untrained copy"
    return (
        f"{outcome}: {score:.3f} against {untrained.value:.3f}, a difference that could lie "
        f"anywhere from {paired.lower:+.3f} to {paired.upper:+.3f}."
    )


def shortcuts_tested(found: Shortcuts) -> tuple[bool, bool]:
    """Return whether a shortcut was looked for through the site, and through the patient."""
    by_site = math.isfinite(found.without_site_rule)
    # Where every patient has one image, dropping the patient rule tests nothing.
    by_patient = (
        math.isfinite(found.without_patient_rule) and found.without_patient_rule != found.with_rules
    )
    return by_site, by_patient


def shortcut_sentence(found: Shortcuts) -> str:
    """Say which shortcuts were looked for, and what came of it."""
    by_site, by_patient = shortcuts_tested(found)
    if not (by_site or by_patient):
        return f"No shortcut could be looked for. {NOTHING_TO_DROP}"
    where = " and ".join(["across sites"] * by_site + ["within a patient"] * by_patient)
    what = " or the ".join(["site"] * by_site + ["patient"] * by_patient)
    would = f"If images were also compared {where}, the score would be {found.value:.3f}"
    if found.leaks:
        return (
            f"{would} instead of {found.with_rules:.3f}. So recognising the {what} is a shortcut "
            "to this finding. The score excludes it, but a classifier could learn it."
        )
    if not math.isfinite(found.paired.lower):
        return f"{would}. There are too few patients to test for a shortcut."
    return (
        f"{would} instead of {found.with_rules:.3f}. That does not show a shortcut through the "
        f"{what}, and does not rule one out."
    )


def _after_painting_over(erasure: ErasureRetention) -> str:
    changes = "changes" if erasure.reacts_to_finding else "was not shown to change"
    erased = erasure.control + erasure.difference
    return (
        f"Painting over the finding {changes} the encoder's vector more than painting over "
        f"another region of the same size (similarity to the original {erased:.3f} against "
        f"{erasure.control:.3f}, in {pluralise(erasure.controls, 'patient')})."
    )
