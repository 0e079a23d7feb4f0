"""Waits for the binding's tasks. Python itself waits, so signals and other threads go on."""

from __future__ import annotations

import itertools
import select
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from parley._native import Bell, Task

if TYPE_CHECKING:
    import asyncio

PROGRESS, ITEM, RESULT = range(3)
# A signal may go to another thread, and then does not end this one's wait.
SIGNAL_CHECK_MS = 50

Report = Callable[[str, float, float], None] | None


class _ThreadWaiter(threading.local):
    def __init__(self) -> None:
        self.bell = Bell()
        self.poller = select.poll()
        self.poller.register(self.bell, select.POLLIN)


class _LoopWaiter:
    """One descriptor serves all the tasks of an event loop."""

    def __init__(self) -> None:
        self.bell = Bell()
        self.tokens = itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}

    def wake(self) -> None:
        for token in self.bell.take():
            if (future := self.waiting.get(token)) and not future.done():
                future.set_result(None)


_threads: _ThreadWaiter | None = None
_loops: weakref.WeakKeyDictionary[object, _LoopWaiter] = weakref.WeakKeyDictionary()


def _poll(task: Task, bell: Bell, token: int, report: Report) -> tuple[int, Any] | None:
    """Reports any progress on the way. After None, the bell rings when there is more."""
    while (event := task.poll(bell, token)) and event[0] == PROGRESS:
        if report:
            report(*event[1])
    return event


def next_event(task: Task, report: Report = None) -> tuple[int, Any]:
    """The next item, or the result. Any exception cancels the task."""
    global _threads
    # Not made on import, since forked processes would share its descriptor.
    waiter = _threads = _threads or _ThreadWaiter()
    try:
        while not (event := _poll(task, waiter.bell, 0, report)):
            waiter.poller.poll(SIGNAL_CHECK_MS)
            waiter.bell.take()
        return event
    except BaseException:
        task.cancel()
        raise


async def next_event_async(task: Task, report: Report = None) -> tuple[int, Any]:
    import asyncio  # takes as long as the rest of the package

    loop = asyncio.get_running_loop()
    if (waiter := _loops.get(loop)) is None:
        waiter = _loops[loop] = _LoopWaiter()
        loop.add_reader(waiter.bell, waiter.wake)
    token = next(waiter.tokens)
    try:
        while not (event := _poll(task, waiter.bell, token, report)):
            waiter.waiting[token] = loop.create_future()
            await waiter.waiting[token]
        return event
    except BaseException:
        task.cancel()
        raise
    finally:
        waiter.waiting.pop(token, None)


def wait(task: Task, report: Report = None) -> Any:
    return next_event(task, report)[1]


async def wait_async(task: Task, report: Report = None) -> Any:
    return (await next_event_async(task, report))[1]
