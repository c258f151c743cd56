"""Guess a column's role from its header."""

import re

from candor_registry.data.tables.table import normalise_text

_PERSON = "patient|pat|pt|subject|subj|participant|person|case|animal"
_ID = "id|uid|uuid|identifier|no|nr|num|number|code|key|hash"

PATIENT = re.compile(
    rf"patients?|subjects?|participant|person|pid|mrn|medicalrecordnumber|patientname"
    rf"|({_PERSON})({_ID})|({_ID})({_PERSON})|.*(patient|subject)({_ID}).*|.*mrn"
)
SITE = re.compile(
    r"(site|hospital|cent(er|re)|institution|clinic|scanner|manufacturer|device|view|projection)"
    r"(id|name|code|position)?|appa|frontallateral"
)
READER = re.compile(rf"(rad|radiologist|reader|rater|annotator|grader|observer)({_ID})?")
BOX = re.compile(r"x|xmin|x1|bbox.*")
CLASS = re.compile(
    r"(finding|class|disease)?(labels?|names?)(?<!^name)(?<!^names)|findings?|class(es)?|category"
    r"|diagnos[ie]s|dx|diseases?|patholog(y|ies)|tags|target|level|severity|.*grade"
)
NOT_A_FINDING = re.compile(
    r"(patient)?(sex|gender|age)|(fe)?male|pa?ediatric|.*split|fold|(is)?(train|val|valid|test)"
    rf"|index|followup|frontal|lateral|.*dicom|(class|image|study|series)?({_ID})"
)
"""Columns that may hold just 0 and 1 without being labels."""
HEALTHY = re.compile(r"nofindings?|normal|healthy|none|negative")
"""As a header or as a class: the absence of every finding."""

PATIENT_IN_PATH = r"(?i)(?<![a-z])(?:patient|subject|sub)[-_]?\d+"


def reads_as(role: re.Pattern[str], header: object) -> bool:
    """Tell whether a header fits a role's pattern, whatever its case and punctuation."""
    return bool(role.fullmatch(re.sub(r"[\W_]+", "", normalise_text(str(header)))))
