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
LIKE_A_SITE = re.compile(
    rf"(source|acquisition|imaging|study|dicom)?({SITE.pattern}|vendor|facility|laboratory|lab"
    r"|manufacturermodelname|scannermodel|stationname|camera|dataset|cohort|source|dataprovider"
    r")(dicom)?"
)
"""Wider than `SITE`: enough to be pointed out, but not to be chosen by `init`."""
GROUP = re.compile(
    r"(lesion|record|study|series|exam(ination)?|accession|visit|encounter|admission|hadm|episode"
    r"|case|slide|wsi|specimen|sample|biopsy|block|donor|eye|scan|volume|video|clip|group)"
    rf"(instance|name)?({_ID})?"
)
"""What several images of one patient can have in common."""
IMAGE = re.compile(
    rf"(image|img|file|dicom|sopinstance|photo)(name|file|path|index|{_ID})?|path|id|name"
)
OTHER_ID = re.compile(
    rf"(class|label|category|finding|diagnosis|disease|dx|icd\d*|split|fold|set|batch|project|task"
    r"|annotation|sopclass|transfersyntax|implementationclass|slice|frame|instance|tile|patch"
    rf"|protocol|grade|stage|type|sex|gender|race|modality|organ|stain)({_ID})"
    r"|icd\d*|(series|visit|episode|acquisition)(no|nr|num|number)"  # these count within a patient
)
"""Ids that repeat without tying images to a patient."""
_METADATA = re.compile(
    r"date|time|year|birth|spacing|width|height|modality|laterality|bodypart(examined)?|url"
    r"|race|ethnicity|side|notes?|comments?|remarks?|masks?.*|[xy](min|max)|unnamed\d+"
)
READER = re.compile(rf"(rad|radiologist|reader|rater|annotator|grader|observer)({_ID})?")
BOX = re.compile(r"x|xmin|x1|bbox.*")
CLASS = re.compile(
    r"(finding|class|disease)?(labels?|names?)(?<!^name)(?<!^names)|findings?|class(es)?|category"
    r"|diagnos[ie]s|dx|diseases?|patholog(y|ies)|tags|choices?|target|level|severity|.*grade"
)
NOT_A_FINDING = re.compile(
    r"(patient)?(sex|gender|age)|(fe)?male|pa?ediatric|.*split|fold|(is)?(train|val|valid|test)"
    rf"|index|followup|frontal|lateral|.*dicom|(class|image|study|series)?({_ID})"
)
"""Columns that may hold just 0 and 1 without being labels."""
HEALTHY = re.compile(r"nofindings?|normal|healthy|none|negative")
"""As a header or as a class: the absence of every finding."""

PATIENT_IN_PATH = r"(?i)(?<![a-z])(?:patient|subject|sub)[-_]?\d+"


def _last_word(header: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", header)
    return str(words[-1]).lower() if words else ""


def is_metadata(header: str) -> bool:
    """Tell whether a header names a date, a size, a remark or the like. `Exudate` does not."""
    return reads_as(_METADATA, header) or reads_as(_METADATA, _last_word(header))


def ends_in_id(header: str) -> bool:
    """Tell whether a header's last word is `id` or the like, which it is not in `thyroid`."""
    last = _last_word(header)
    if reads_as(GROUP, header):
        return bool(re.search(rf"({_ID})$", last))
    return last in ("id", "uid", "uuid", "identifier")


def hints_at_id(header: str) -> bool:
    """Tell whether a header could name an id, as `chart_no` and `anon_patient` do."""
    last = _last_word(header)
    return bool(re.fullmatch(rf"{_PERSON}|{_ID}|barcode|anon|individual|nodule|tumou?r", last))


def reads_as(role: re.Pattern[str], header: object) -> bool:
    """Tell whether a header fits a role's pattern, whatever its case and punctuation."""
    return bool(role.fullmatch(re.sub(r"[\W_]+", "", normalise_text(str(header)))))
