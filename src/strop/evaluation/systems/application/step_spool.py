"""Keeps the steps of traces in a temporary file, so that memory does not grow with them."""

import functools
import json
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from strop.evaluation.trace import Step
from strop.schemas.trace import StoredStep

MAX_CACHED_ROLLOUTS = 16


class StepSpool:
    """An anonymous file, which is closed when no trace refers to it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.read_steps = functools.lru_cache(MAX_CACHED_ROLLOUTS)(
            functools.partial(_read_steps, self._file.fileno())
        )

    def append_steps(self, steps: Sequence[StoredStep]) -> Sequence[Step]:
        """Writes `steps`, and returns a sequence that reads them on demand."""
        offset = self._file.tell()
        byte_count = self._file.write(json.dumps(steps).encode())
        self._file.flush()
        return _SpooledSteps(self, offset, byte_count)


def _read_steps(descriptor: int, offset: int, byte_count: int) -> tuple[Step, ...]:
    return tuple(map(Step.from_json, json.loads(os.pread(descriptor, byte_count, offset))))


@dataclass(frozen=True, slots=True)
class _SpooledSteps(Sequence[Step]):
    spool: StepSpool
    offset: int
    byte_count: int

    def __getitem__(self, index: Any) -> Any:
        return self._load_steps()[index]

    def __len__(self) -> int:
        return len(self._load_steps())

    def __iter__(self) -> Iterator[Step]:
        return iter(self._load_steps())

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._load_steps(),)

    def _load_steps(self) -> tuple[Step, ...]:
        return self.spool.read_steps(self.offset, self.byte_count)
