"""Check a data set's volumes as a whole, and say what was done with them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.pixels import Decoding
from candor_registry.data.images.volumes.volume import CT, NIFTI
from candor_registry.data.tables.table import name_rows
from candor_registry.errors import DataError, format_list, pluralise
from candor_registry.metric.inputs import Integers
from candor_registry.notices import Notice

WIDE_CT_WINDOW = (-1000, 1000)
CT_WINDOWS = (
    "`window: [-1000, 1000]` spans air to bone, [-175, 250] shows soft tissue, "
    "[-1350, 150] the lungs and [0, 80] the brain"
)


def ct_without_window(files: Sequence[ImageFile]) -> list[ImageFile]:
    scans = (file for file in files if file.volume and file.volume.kind == CT)
    return [file for file in scans if not file.decoding.window]


def check_volumes(files: Sequence[ImageFile], rows: Integers, decoding: Decoding) -> list[Notice]:
    """Stop if `slices` or `window` does not suit the volumes, and return notices about them."""
    if decoding.slices and not any(file.volume for file in files):
        raise DataError(
            "data.slices applies to none of these images, since each is flat. Remove it. For a "
            "DICOM series, let a row name its folder, or join its rows with data.case."
        )
    if scans := ct_without_window(files):
        raise DataError(
            f"There is no standard window for CT ({pluralise(len(scans), 'volume')}, such as "
            f"{scans[0].name}). Set data.window to the Hounsfield units in which your findings "
            f"show: {CT_WINDOWS}."
        )
    return [*_on_percentiles(files), *_on_files_left_out(files, rows)]


def _on_percentiles(files: Sequence[ImageFile]) -> list[Notice]:
    scaled = (file for file in files if file.facts and file.facts.scale.source == "percentiles")
    if not (kinds := Counter(file.volume.kind for file in scaled if file.volume)):
        return []
    text = (
        "MR has no fixed units, so each volume's percentiles 0.5 and 99.5 become black and white "
        f"({pluralise(kinds.total(), 'volume')})."
    )
    if kinds[NIFTI]:
        text += " A NIfTI does not say what it holds: for CT, PET or a map, set data.window."
    return [Notice("own_percentiles", text, count=kinds.total())]


def _on_files_left_out(files: Sequence[ImageFile], rows: Integers) -> list[Notice]:
    left_out = [file.volume.left_out if file.volume else [] for file in files]
    if not (reasons := Counter(why for each in left_out for _, why in each)):
        return []
    counts = [f"{count:,} {why.replace('_', ' ')}" for why, count in reasons.most_common()]
    where = name_rows(rows[[bool(each) for each in left_out]])
    text = (
        f"Files beside a DICOM series are left out, in {where}: {format_list(counts)}. "
        "`validate --json` lists them."
    )
    return [Notice("files_left_out", text, "series", count=reasons.total())]


def files_beside_series(files: Sequence[ImageFile]) -> dict[str, list[str]]:
    """Return the paths of the files that series' folders hold and that are not used, by reason."""
    found = defaultdict(list)
    for file in {file.path: file for file in files}.values():
        if file.volume and file.volume.left_out:
            listed = file.storage.files_in(file.path)
            for place, why in file.volume.left_out:
                found[why].append(f"{file.name.rstrip('/')}/{listed[place].name}")
    return dict(found)


def slice_lines(files: Sequence[ImageFile]) -> list[str]:
    """Return a sentence on how many slices are taken, if there are volumes."""
    if not (counts := [file.volume.slices for file in files if file.volume]):
        return []
    each = f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
    return [f"Slices of each volume or clip: {each}."]
