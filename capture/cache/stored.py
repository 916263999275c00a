"""Keeping captures on disk for later processes, while their environment is unchanged.

That means what it does in `memo.py`, and also that the code's files and versions are the same. The
names of the files are made of hashes:

    question-fields.fields               the book-keeping that one capture found
    question-fields-held-outside.capture the record, and what it took from outside the environment

`question` is for the classes and the options, and `held` for all that the environment holds but for
that book-keeping. So a look-up reads only the records that may fit.
"""

import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.cache_files import digest
from ...core.capture_cache import CaptureFolder
from ...core.heap import ATOMS, Heap, is_plain_data
from ...core.plain_records import from_bytes, to_bytes
from ..chance.signals import Refusal
from .fingerprint import Opaque, exact_text, fingerprint
from .inspection import BookKeeping, Inspection
from .portable import library_digests, portable_digest
from .readings import PortableReads
from .versions import ModuleVersions

Result = TypeVar("Result")
FORMAT = 1
TRIED = 4  # of the kinds of book-keeping, and of the records for one, those used last


class _Outside(NamedTuple):
    """All that a record depends on, and that the environment does not hold.

    Attributes:
        libraries: the fields that it names, as `library_digests` gives them.
        lazy: the modules of those that were only imported during the capture.
    """

    reads: PortableReads
    versions: ModuleVersions
    libraries: dict[tuple[str, str], str | None]
    lazy: list[str]

    def is_unchanged(self, heap: Heap) -> bool:
        now, absent = library_digests(heap), set(self.lazy) - sys.modules.keys()
        then = self.libraries.items()
        is_alike = all(now.get(place) == each or place[0] in absent for place, each in then)
        return is_alike and self.reads.is_unchanged() and self.versions.is_unchanged()


def _settings(env: object) -> list[object]:
    """Return the small plain fields of an environment, which tell most of its variants apart."""

    def plain(value: Any) -> object:
        if type(value) is np.ndarray:
            return None if value.dtype.hasobject else value.flat[:1024].tobytes()
        is_plain = type(value) in ATOMS or (type(value) in (list, tuple) and is_plain_data(value))
        return value if is_plain else None

    return [(name, plain(value)) for name, value in vars(env).items() if "random" not in name]


class StoredCaptures:
    """The records on disk that answer one question about environments of some classes.

    It must be made before the environment is run, and be used outside `Inspection.working`.
    """

    def __init__(self, folder: CaptureFolder, inspection: Inspection, question: object) -> None:
        self._folder, self._inspection = folder, inspection
        kinds = [(type(e).__module__, type(e).__qualname__) for e in inspection.stack.layers]
        python = sys.version, sys.flags.optimize, sys.platform, platform.machine()
        self._start = digest(FORMAT, python, kinds, question)
        self._classes = [e for e in inspection.heap.objects if issubclass(type(e), type)]
        self._modules, self._tried = set(sys.modules), set[str]()

    def turn(self) -> AbstractContextManager[None]:
        """Have processes that want the same capture at once wait for the first of them."""
        with suppress(ValueError):  # an integer is too long to be written
            return self._folder.turn(digest(self._start, _settings(self._inspection.stack.bare)))
        return self._folder.turn(self._start)

    def _held(self, book_keeping: BookKeeping) -> str:
        heap, found, played = self._inspection.sight(book_keeping)
        # Nothing tells what results that were cached beforehand were worked out from.
        entries = [[(_plain_key(k), result) for k, result in e] for e in self._inspection.cached]
        cached = Heap([[each for each in entries if each]])
        digests = portable_digest(heap, found), portable_digest(cached, fingerprint(cached))
        return digest(digests, exact_text(played))

    def _candidates(self) -> Iterator[tuple[str, str, Heap]]:
        """Yield each record for an environment that holds what this does, with its fields' file."""
        for fields in self._folder.names(self._start, ".fields")[:TRIED]:
            if (data := self._folder.read(fields)) is None:
                continue
            try:
                book_keeping = from_bytes(data, self._classes)
                start = f"{fields.removesuffix('.fields')}-{self._held(book_keeping)}"
            except (Exception, Refusal):  # it is for other code, of the environment's or of ours
                continue
            for name in self._folder.names(start, ".capture")[:TRIED]:
                yield name, fields, self._inspection.sight(book_keeping).heap

    def answer(self, use: Callable[[Any], Result]) -> Result | None:
        """Return what `use` makes of a record that holds; None if there is none.

        A record for which it raises is dropped, and none is tried twice.
        """
        for name, fields, heap in self._candidates():
            if name in self._tried:
                continue
            self._tried.add(name)
            try:
                outside, record = from_bytes(self._folder.read(name) or b"")
                if not outside.is_unchanged(heap):
                    continue
                self._inspection.external.adopt(outside.reads)
                result = use(from_bytes(record.tobytes(), self._classes))
            except Opaque:
                continue
            except (Exception, Refusal):
                self._folder.drop(name)
                continue
            self._folder.touch(name)
            self._folder.touch(fields)
            return result
        return None

    def store(self, record: object, book_keeping: BookKeeping) -> None:
        """Store a record, unless it is not plain or a change to the environment could be missed."""
        with suppress(Exception):  # `Opaque` and `NotPlain`, but no other may cost the capture
            held, sight = self._held(book_keeping), self._inspection.sight(book_keeping)
            self._inspection.note_what_is_named(sight)
            if (reads := self._inspection.external.portable()) is None:
                return
            libraries = library_digests(sight.heap)
            lazy = sorted({module for module, _ in libraries} - self._modules)
            outside = _Outside(reads, ModuleVersions.of(sight.heap), libraries, lazy)
            fields = to_bytes(book_keeping, self._classes)
            start = f"{self._start}-{digest(*(sorted(map(repr, each)) for each in book_keeping))}"
            packed = np.frombuffer(to_bytes(record, self._classes), np.uint8)
            name = f"{start}-{held}-{digest(outside)}.capture"
            self._folder.write({name: to_bytes((outside, packed)), f"{start}.fields": fields})


def _plain_key(key: object) -> object:
    """Return the arguments of a cached call, without the hash that Python may keep beside them."""
    return tuple(key) if isinstance(key, list) else key
