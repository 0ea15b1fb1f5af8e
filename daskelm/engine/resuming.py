"""Checkpoints of the two long passes: the rows that a scan has copied, and partial summaries."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from hashlib import sha256
from typing import Any, Self

import dask
import numpy as np

from daskelm.data.identity import content_digest
from daskelm.data.rows import Rows
from daskelm.data.source import Source
from daskelm.engine.graphs import Chunk, Effort
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.summarise import Draw, Summarise, Summarised
from daskelm.engine.reduction import run_pass
from daskelm.errors import DamagedStoreError
from daskelm.features.storable import stored_form
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.summary import Border
from daskelm.store import checkpoints
from daskelm.store.items import Item, Writer
from daskelm.store.segments import StoredSegment, write_segments

_ROWS = "rows"
_CHECKPOINT_BYTES_PER_SECOND = 8e6  # on average, which keeps the writing to a few percent


@dataclass(frozen=True)
class Copier:
    """Writes each part of a source as segments, unless an earlier attempt has."""

    writer: Writer
    fingerprint: str | None  # of the source's files; without one, parts are known by their content
    earlier: Mapping[str, dict[str, Any]]

    @classmethod
    def of(cls, writer: Writer, source: Source) -> Self:
        notes = checkpoints.adopt(writer, _ROWS)
        return cls(writer, source.fingerprint, {note["part"]: note for note in notes})

    def shortened(self, source: Source) -> Source:
        """The source, reading from the store those parts of unchanged files that it holds."""
        notes = (self.earlier.get(f"{self.fingerprint}:{i}") for i in range(len(source.parts)))
        parts = (
            _Copied(self._segments(note), note["n_skipped"]) if note else part
            for part, note in zip(source.parts, notes, strict=True)
        )
        return replace(source, parts=tuple(parts))

    def __call__(self, index: int, rows: Rows) -> tuple[StoredSegment, ...]:
        part = f"{self.fingerprint or content_digest(rows)}:{index}"
        if note := self.earlier.get(part):
            segments = self._segments(note)
            if self.fingerprint or all(_is_sound(segment.item) for segment in segments):
                return segments
        segments = write_segments(rows, self.writer)
        note = {"segments": [s.to_json() for s in segments], "n_skipped": rows.n_skipped}
        checkpoints.save(self.writer, _ROWS, note | {"part": part})
        return segments

    def _segments(self, note: dict[str, Any]) -> tuple[StoredSegment, ...]:
        return tuple(StoredSegment.from_json(self.writer.root, s) for s in note["segments"])


@dataclass(frozen=True)
class _Copied:
    segments: tuple[StoredSegment, ...]
    n_skipped: int
    chunk_keys = ()

    @property
    def n_rows(self) -> int:
        return sum(segment.n_rows for segment in self.segments)

    def read(self, *chunks: HostArray) -> Rows:
        runs = [segment.read() for segment in self.segments]
        return replace(runs[0] if len(runs) == 1 else Rows.join(runs), n_skipped=self.n_skipped)


def summarise_resumably(
    job: Summarise, source: Source, names: Sequence[str], writer: Writer, label: str, effort: Effort
) -> Summarised:
    """`names` identify the content of each part."""
    work, done = _digest(job, names), set[int]()
    result = None
    for note in sorted(checkpoints.adopt(writer, work), key=lambda note: -len(note["parts"])):
        if done.isdisjoint(note["parts"]) and (found := _read(note, writer, job)):
            result = job.merge(result, found) if result else found
            done.update(note["parts"])
    if result and job.sample_size:
        draw = Draw(job.schema, job.first_positions, job.sample_size)
        result = replace(result, sample=run_pass(draw, source.only(done), "Sampling rows"))
    rest = source.only({*range(len(source.parts))} - done)
    if result and not rest.parts:
        return result
    seconds = max(1.0, effort.result_bytes / _CHECKPOINT_BYTES_PER_SECOND)
    seconds = dask.config.get("daskelm.checkpoint-seconds", seconds)
    more = run_pass(
        _Checkpointing(job, writer, work, seconds, len(rest.parts)), rest, label, effort
    )
    return job.merge(result, more) if result else more


@dataclass(frozen=True)
class _Checkpointing:
    """Each task keeps one checkpoint, of all that it has done so far."""

    job: Summarise
    writer: Writer
    work: str
    seconds: float
    n_parts: int  # in the whole pass

    def run(self, chunks: Iterator[Chunk]) -> Summarised:
        parts: list[int] = []
        total, stale, is_over = None, list[str](), False

        def until(deadline: float) -> Iterator[Chunk]:
            nonlocal is_over
            for chunk in chunks:
                parts.append(chunk.index)
                yield chunk
                if time.monotonic() >= deadline:
                    return
            is_over = True

        while not is_over:
            start, n_before = time.monotonic(), len(parts)
            result = self.job.run(until(start + self.seconds))
            total = self.job.merge(total, result, in_place=True) if total else result
            del result
            if self._repays_saving(len(parts) - n_before, time.monotonic() - start):
                superseded, stale = stale, self._save(total, parts)
                for key in superseded:
                    self.writer.root.remove(key)
        assert total is not None
        return total

    def merge(self, first: Summarised, second: Summarised) -> Summarised:
        return self.job.merge(first, second)

    def _repays_saving(self, n_parts: int, taken: float) -> bool:
        """Not for a moment's work, nor in a pass that is soon done again."""
        is_long_pass = taken * self.n_parts >= 5 * self.seconds * n_parts
        return n_parts > 0 and taken >= self.seconds / 3 and is_long_pass

    def _save(self, result: Summarised, parts: list[int]) -> list[str]:
        arrays = {}
        for field in fields(Border):
            values = np.array([getattr(fold, field.name) for fold in result.folds])
            arrays[field.name] = (
                tuple(f"{field.name}_{axis}" for axis in range(values.ndim)),
                values,
            )
        item = self.writer.write("scratch", arrays)
        hidden = [
            [i, {k: h.to_json() for k, h in kept.items()}] for i, kept in result.hidden.items()
        ]
        note = {"parts": parts, "summary": item.to_json(), "hidden": hidden}
        return [checkpoints.save(self.writer, self.work, note), item.path]


def _read(note: dict[str, Any], writer: Writer, job: Summarise) -> Summarised | None:
    hidden = {
        index: {key: Item.from_json(writer.root, item) for key, item in kept.items()}
        for index, kept in note["hidden"]
    }
    with suppress(DamagedStoreError):
        arrays = Item.from_json(writer.root, note["summary"]).read_all()
        columns = [
            v.tolist() if v.ndim == 1 else v for v in (arrays[f.name] for f in fields(Border))
        ]
        folds = tuple(map(Border, *columns, strict=True))
        if all(_is_sound(item) for kept in hidden.values() for item in kept.values()):
            return Summarised(folds, Sample(job.sample_size), hidden)
    return None


def _is_sound(item: Item) -> bool:
    with suppress(DamagedStoreError):
        item.verify()
        return True
    return False


def _digest(job: Summarise, names: Sequence[str]) -> str:
    """Of all that a partial summary depends on. Another number of threads changes the scaling's
    last bits, so those are left out."""
    plan, schema, scaling = job.plan, job.schema, job.layer.encoding.scaling
    record, named = stored_form(job.layer.encoding)
    facts = [names, plan.precision, plan.first_new, plan.backend.name]
    facts += [schema.task, schema.n_folds, schema.fold_rule, schema.columns.kinds, record]
    facts += [block.key for block in job.layer.blocks]
    arrays = [np.log(scaling.scale).round(10), (scaling.mean / scaling.scale).round(9) + 0.0]
    arrays += [scaling.fill.astype(np.float32)]
    arrays += [values for name, (_, values) in named.items() if not name.startswith("scaling.")]
    arrays += [
        a for a in (schema.classes, schema.class_weight, schema.fold_labels) if a is not None
    ]
    digest = sha256(repr(facts).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]
