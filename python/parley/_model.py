"""What the three kinds of model have in common."""

import os
from typing import Any, Generic, TypeVar

from parley._native import Task
from parley._options import Source
from parley._progress import ProgressLine, ProgressOption
from parley._waiting import wait, wait_async

Native = TypeVar("Native")
Self = TypeVar("Self", bound="Model[Any]")


class Model(Generic[Native]):
    model: Source
    _native: Native

    def _load(self, model: Source, task: Task, progress: ProgressOption) -> None:
        with ProgressLine(progress) as line:
            self.model, self._native = model, wait(task, line)

    @classmethod
    async def _load_async(
        cls: type[Self], model: Source, task: Task, progress: ProgressOption
    ) -> Self:
        self = cls.__new__(cls)
        with ProgressLine(progress) as line:
            self.model, self._native = model, await wait_async(task, line)
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({os.fspath(self.model)!r})"
