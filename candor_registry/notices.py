"""Notices: the sentences that stand beside a verdict, each with a code that programs can test."""

from typing import Any, Literal, Self, get_args

DataCode = Literal[
    "rows_left_out", "exact_copies", "copies_disagree", "flat_images", "near_copies",
    "own_percentiles",
]  # fmt: skip
AccountingCode = Literal[
    "files_left_out", "columns_unnamed", "repeated_id_unused", "labels_unknown", "values_absent",
    "partial_matches", "similar_values", "one_hot_lists", "labels_only",
]  # fmt: skip
SetCode = Literal["set_lacks", "ids_in_two_sets"]
PolicyCode = Literal[
    "none_rare", "no_patients", "policy_set", "no_policy", "counts_only", "tries_not_stored"
]
WaiverCode = Literal[
    "waived", "waiver_void", "waiver_expired", "waiver_unreadable", "waiver_lapsed"
]
VerdictCode = Literal[
    "training_clear", "overlap_replaced", "probably_logits", "signatures_unchecked", "unfinished",
    "subgroups_unjudged",
]  # fmt: skip
PromotionCode = Literal["not_promotable", "promotion_refused", "target_unguarded"]
LoggingCode = Literal[
    "no_model", "dry_run", "run_only", "no_source_run", "shared_run", "no_run", "diagnosis_logged"
]
ComparisonCode = Literal[
    "not_compared", "baseline_replaced", "findings_differ", "not_tested", "no_fingerprint"
]
AlarmCode = Literal["blocked_but_promoted", "old_pass_stored", "would_block", "block_not_shared"]
"""Someone must act on these, whatever the verdict."""

DataCaveatCode = Literal["no_patients", "site_unused", "columns_skipped", "sites_left_out"]
CaveatCode = Literal[
    DataCaveatCode, "ungated_weak", "near_copies", "training_unchecked", "many_tries",
    "weak_subgroup", "bag_size", "precomputed", "waived",
]  # fmt: skip
"""What a verdict did not check, or what weakens it. `gate.deny` takes these."""

Code = Literal[
    DataCode, PolicyCode, WaiverCode, VerdictCode, PromotionCode, LoggingCode, ComparisonCode,
    AccountingCode, SetCode, AlarmCode, CaveatCode,
]  # fmt: skip


class Notice(str):
    """A sentence for people, with the facts behind it for programs.

    It is a ``str`` because `Result.notes` is a public list of strings.

    Attributes:
        code: What kind of notice it is. Filter and test by this, never by the wording.
        message: The sentence, without the prefix that marks an alarm.
        subject: The finding, encoder, version or setting that it is about, if there is one.
        values: The numbers and names that the sentence quotes.
    """

    code: Code
    message: str
    subject: str | None
    values: dict[str, Any]

    def __new__(cls, code: Code, message: str, subject: str | None = None, **values: Any) -> Self:
        prefix = "WARNING: " if code in get_args(AlarmCode) else ""
        notice = super().__new__(cls, prefix + message)
        notice.code, notice.message, notice.subject, notice.values = code, message, subject, values
        return notice

    def __getnewargs__(self) -> tuple[Code, str]:  # type: ignore[override]
        return self.code, self.message

    @property
    def is_alarm(self) -> bool:
        """Whether someone must act on it, whatever the verdict."""
        return self.code in get_args(AlarmCode)
