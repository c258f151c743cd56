"""Find the images that rows name, and identify each by its content and decoding."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.images.content import (
    VOLUME_RULE,
    content_digest,
    read_content,
    with_decoding,
)
from candor_registry.data.images.decoding import is_dicom
from candor_registry.data.images.image_files import AMBIGUOUS, ImageFile, explained
from candor_registry.data.images.pixel_facts import (
    WHOLE,
    PixelFacts,
    examine,
    possible_copies,
)
from candor_registry.data.images.pixels import AS_STORED, Decoding, UndecodableError
from candor_registry.data.images.volumes.facts import examine_volume
from candor_registry.data.images.volumes.reading import open_volume
from candor_registry.data.sources.digest_cache import DigestCache, FileDigests, FileStamp
from candor_registry.data.sources.local import MISSING, as_written
from candor_registry.data.sources.storage import Storage, storage_at
from candor_registry.errors import format_list

_FACTS_RULE = "facts 2"
"""Raise it when a file's `PixelFacts` would come out otherwise."""
_TASKS_PER_CHUNK = 32
_PER_TASK = 16


def inspect_images(
    names: Sequence[str],
    location: Path,
    track: ProgressTracker,
    *,
    decode: bool,
    decoding: Decoding = AS_STORED,
    headers: Sequence[str] = (),
    reread: bool = False,
) -> list[ImageFile]:
    """Find and identify each named image at ``location``. A faulty one says why in its ``state``.

    ``decode`` decodes each image whole. Without it, no more is decoded than it takes to know the
    image's scale and its copies, and one that cannot be decoded only lacks its ``facts``.
    ``headers`` names the DICOM headers to keep. A file that has not changed since an earlier run
    is read only with ``reread``.
    """
    distinct = list(dict.fromkeys(names))
    storage = storage_at(location, distinct)
    inspector = _Inspector(storage, location, decoding, headers, decode=decode, reread=reread)
    found, images = storage.find(distinct), dict[str, ImageFile]()
    if decoding.slices:  # a series' folder goes before a file that merely has its name
        folders = {name: Path(as_written(name, location)) for name in distinct if name}
        found |= {name: [path] for name, path in folders.items() if storage.files_in(path)}
    per_task = 1 if decoding.slices else _PER_TASK

    def inspect_all(pending: Sequence[str], stage: int, description: str) -> None:
        def inspect_part(part: Sequence[str]) -> list[ImageFile]:
            return [inspector.inspect(name, found[name], stage) for name in part]

        with ThreadPoolExecutor() as pool, track(description, len(pending)) as advance:
            for chunk in _parts(pending, _TASKS_PER_CHUNK * per_task):
                done = chain.from_iterable(pool.map(inspect_part, _parts(chunk, per_task)))
                images.update(zip(chunk, done, strict=True))
                inspector.cache.save_if_due()
                advance(len(chunk))

    try:
        inspect_all(distinct, WHOLE if decode else 0, "Reading images")
        for stage in range(WHOLE):
            # Of identical files, the one that is known furthest stands for all.
            examined = [(each.digest, each.facts) for each in images.values() if each.facts]
            known = dict(sorted(examined, key=lambda each: len(each[1].digests)))
            if suspects := possible_copies(known, stage):
                pending = [name for name, image in images.items() if image.digest in suspects]
                inspect_all(pending, stage + 1, "Looking for copies")
    finally:
        inspector.cache.save()
    return [images[name] for name in names]


class _Inspector:
    """Identifies the images of one location, from the digest cache where it can."""

    def __init__(
        self,
        storage: Storage,
        location: Path,
        decoding: Decoding,
        headers: Sequence[str],
        *,
        decode: bool,
        reread: bool,
    ) -> None:
        self.cache = DigestCache(location)
        self._storage, self._location, self._decoding = storage, location, decoding
        self._headers, self._decode, self._reread = headers, decode, reread
        self._flat_decoding = replace(decoding, slices=None)
        # Cached facts start with this, and hold for no other decoding.
        self._label = f"{_FACTS_RULE} {decoding.frame} {decoding.bits} {decoding.window}"
        self._label += f" {decoding.slices} {VOLUME_RULE}=" if decoding.slices else "="

    def inspect(self, name: str, matches: Sequence[Path], stage: int) -> ImageFile:
        path = matches[0] if len(matches) == 1 else Path(as_written(name, self._location))
        if len(matches) > 1:
            return ImageFile(name, path, "", f"{AMBIGUOUS} ({format_list(sorted(matches), 2)})")
        if not name and self._decoding.slices:  # or the whole location would be read as a series
            return ImageFile(name, path, "", MISSING)
        try:
            digests, facts, headers = self._identify(path, stage)
        except UndecodableError as error:
            return ImageFile(name, path, "", explained(error, path))
        decoding = self._decoding if facts and facts.volume else self._flat_decoding
        return ImageFile(
            name,
            path,
            with_decoding(digests.digest, decoding, corrected=bool(facts and facts.corrected)),
            decoding=decoding,
            pixel_digest=digests.pixel_digest or None,
            headers=headers,
            storage=self._storage.narrowed_to(path),
            content_digest=digests.digest,
            facts=facts,
        )

    def _identify(
        self, path: Path, stage: int
    ) -> tuple[FileDigests, PixelFacts | None, dict[str, str] | None]:
        stamp = FileStamp.of(path, self._storage.stamp(path))  # first, so a later change is seen
        digests = None if self._reread else self.cache.get(stamp)
        if digests and digests.pixel_facts.startswith(self._label):
            text = digests.pixel_facts.removeprefix(self._label)
            known = PixelFacts.parse(text) if text else None
            if len(known.digests) > stage if known else not self._decode:
                return digests, known, self._read_headers(path, digests, known)
        if self._decoding.slices and (found := self._identify_volume(path)):
            self.cache.add(stamp, found[0])
            return *found, self._read_headers(path, *found)
        content, pixel_digest, headers, facts = read_content(self._storage, path), "", None, None
        if isinstance(content, bytes) and is_dicom(content):
            from candor_registry.data.images.dicom import describe_dicom

            pixel_digest, headers = describe_dicom(content, self._headers)
        try:
            facts = examine(content, self._flat_decoding, stage)
        except UndecodableError:
            # Otherwise it is refused when it is embedded: a pyfunc model may read the file itself.
            if self._decode or not isinstance(content, bytes):
                raise
        text = self._label + (facts.text() if facts else "")
        digests = FileDigests(content_digest(content), pixel_digest, text)
        self.cache.add(stamp, digests)
        return digests, facts, headers

    def _identify_volume(self, path: Path) -> tuple[FileDigests, PixelFacts] | None:
        with open_volume(self._storage, path, self._decoding) as volume:
            if not volume:
                return None
            facts = examine_volume(volume)
        text = self._label + facts.text()
        return FileDigests(volume.content_digest, volume.pixel_digest, text), facts

    def _read_headers(
        self, path: Path, digests: FileDigests, facts: PixelFacts | None
    ) -> dict[str, str] | None:
        """Read a DICOM file's headers, which are never cached, since they name patients."""
        if not digests.pixel_digest:
            return None
        from candor_registry.data.images.dicom import read_headers

        if facts and facts.volume and facts.volume.first_file is not None:
            path = self._storage.files_in(path)[facts.volume.first_file]
        with self._storage.open(path) as file:
            return read_headers(file, self._headers)


def _parts(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]
