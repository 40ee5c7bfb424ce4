"""The current label of each input, at 2 bytes an input, in pages that are loaded on demand."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from postprob.log.index_files import read_index_file, write_index_file
from postprob.log.storage import Storage
from postprob.schema.events import INPUT, LABEL, EventBatch, encode_names
from postprob_primitives import buffers
from postprob_primitives.buffers import Array

NO_LABEL = -1
"""The input's labels were retracted, or it has an id and no label."""
NOT_RECORDED = -2
"""The input has no label event, and no id. Its label is the one in its own row of the log."""
_PAGE_BITS = 18
_PAGE_SIZE = 1 << _PAGE_BITS
_MAX_CLEAN_PAGES = 16


class LabelTable:
    """One thread may record labels and save them while others read through an overlay."""

    def __init__(self, storage: Storage | None = None, saved: Mapping[str, Any] | None = None) -> None:
        self._storage = storage
        names: Sequence[str] = saved["names"] if saved else ()
        self.label_indices = {name: index for index, name in enumerate(names)}
        self._file_by_page = {int(page): name for page, name in saved["pages"].items()} if saved else {}
        self._changed_pages: dict[int, Array] = {}
        self._clean_pages: dict[int, Array] = {}
        self._base: LabelTable | None = None

    _lock = threading.RLock()  # Held only briefly, and shared so that a table can be pickled.

    def create_overlay(self) -> "LabelTable":
        """Return a table for labels that will reach this one later. It must record each of them first."""
        overlay = LabelTable()
        overlay.label_indices, overlay._base = dict(self.label_indices), self
        return overlay

    @property
    def is_empty(self) -> bool:
        return not (self._changed_pages or self._file_by_page or self._base)

    def list_file_names(self) -> list[str]:
        return list(self._file_by_page.values())

    def encode_label(self, label: str) -> int:
        return self.label_indices.setdefault(label, len(self.label_indices))

    def get_labels(self, t: Array) -> Array:
        """Return each input's index from `label_indices`, `NO_LABEL` or `NOT_RECORDED`."""
        labels = np.full(len(t), NOT_RECORDED, np.int32)
        for page_number, rows in _group_by_page(t):
            if (page := self._find_page(page_number)) is not None:
                labels[rows] = page[t[rows] & (_PAGE_SIZE - 1)]
        return labels

    def get_label(self, t: int) -> int:
        page = self._find_page(t >> _PAGE_BITS)
        return NOT_RECORDED if page is None else page.item(t & (_PAGE_SIZE - 1))

    def set_label(self, t: int, label: int) -> None:
        self._get_writable_page(t >> _PAGE_BITS)[t & (_PAGE_SIZE - 1)] = label

    def record_events(self, events: EventBatch, include_inputs: bool) -> Array:
        """Apply the label events and, with `include_inputs`, the inputs' own labels. Return the `t` of the former."""
        # The event that ends a delay repeats the label that was logged with its input, which may be corrected by now.
        ends_delay = False if events.due is None else (events.kind == LABEL) & buffers.get_validity_mask(events.due)
        is_label_event = (events.kind != INPUT) & ~np.asarray(ends_delay)
        is_recorded = is_label_event | (events.kind == INPUT) if include_inputs else is_label_event
        if is_recorded.any():
            t, labels = events.t[is_recorded], encode_names(events.labels, self.label_indices, is_recorded)[is_recorded]
            for page_number, rows in _group_by_page(t):
                self._get_writable_page(page_number)[t[rows] & (_PAGE_SIZE - 1)] = labels[rows]
        return np.asarray(events.t[is_label_event])

    def save_pages(self) -> dict[str, Any]:
        """Write the changed pages, and return the `saved` argument that restores this table."""
        assert self._storage
        for page_number, page in list(self._changed_pages.items()):
            data = pa.compress(page, "zstd", asbytes=True)
            name = write_index_file(self._storage, "labels", "zst", data)
            with self._lock:
                self._file_by_page[page_number] = name
                del self._changed_pages[page_number]
        return {"names": list(self.label_indices), "pages": self._file_by_page}

    def _find_page(self, page_number: int) -> Array | None:
        with self._lock:
            if (page := self._changed_pages.get(page_number, self._clean_pages.get(page_number))) is not None:
                return page
            if self._base:
                return self._base._find_page(page_number)
            if not self._storage or page_number not in self._file_by_page:
                return None
            data = read_index_file(self._storage, self._file_by_page[page_number])
            if len(self._clean_pages) >= _MAX_CLEAN_PAGES:
                del self._clean_pages[next(iter(self._clean_pages))]
            page = self._clean_pages[page_number] = np.frombuffer(pa.decompress(data, 2 * _PAGE_SIZE, "zstd"), np.int16)
            return page

    def _get_writable_page(self, page_number: int) -> Array:
        if page_number not in self._changed_pages:
            with self._lock:
                page = self._find_page(page_number)
                self._changed_pages[page_number] = (
                    np.full(_PAGE_SIZE, NOT_RECORDED, np.int16) if page is None else page.copy()
                )
                self._clean_pages.pop(page_number, None)
        return self._changed_pages[page_number]


def _group_by_page(t: Array) -> Iterator[tuple[int, Array | slice]]:
    """Yield each page that `t` touches, with its rows of `t` in their original order."""
    pages = t >> _PAGE_BITS
    if len(t) and pages.min() == pages.max():
        yield int(pages[0]), slice(None)
    elif len(t):
        order = pages.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pages[order])) + 1):
            yield int(pages[rows[0]]), rows
