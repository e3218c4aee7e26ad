"""Waits for a call, in a thread or in a task. Whoever is interrupted meanwhile cancels it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._call import Call, Json

if TYPE_CHECKING:
    import asyncio


def wait_until(call: Call, is_ready: Callable[[], object]) -> None:
    """Blocks until `is_ready` holds or the call has ended, and shows its prompts meanwhile."""
    call.is_followed = True
    try:
        while True:
            with call.changed:
                # With a timeout, Ctrl-C also interrupts the wait on Windows.
                while not (is_ready() or call.has_ended or call.prompts):
                    call.changed.wait(0.5)
                if is_ready() or call.has_ended:
                    return
                prompt = call.prompts.popleft()
                call.changed.notify_all()
            prompt()
    except BaseException:
        stop(call)
        raise


def stop(call: Call) -> None:
    """Cancels a call and waits for its end, so that its session is free. A second Ctrl-C ends the wait."""
    call.cancel()
    with call.changed:
        while not call.has_ended:
            call.changed.wait(0.5)


def reply_of(call: Call) -> Any:
    wait_until(call, lambda: False)
    return call.reply()


def events_of(call: Call) -> Generator[Json, None, None]:
    """Yields a call's notifications, and then raises its error if it has one."""
    while True:
        wait_until(call, lambda: call.events)
        if not call.events:
            break
        yield call.events.popleft()
    call.reply()


def waker_of(event: asyncio.Event) -> Callable[[], None]:
    """Returns a function by which any thread sets an event of the running loop."""
    import asyncio

    loop = asyncio.get_running_loop()

    def wake() -> None:
        # The loop may have been closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(event.set)

    return wake


async def wait_until_async(call: Call, is_ready: Callable[[], object]) -> None:
    import asyncio

    try:
        while True:
            with call.changed:
                if is_ready() or call.has_ended:
                    return
                changed = asyncio.Event()
                call.on_change(waker_of(changed))
            await changed.wait()
    except asyncio.CancelledError:
        call.cancel()
        raise


async def reply_of_async(call: Call) -> Any:
    await wait_until_async(call, lambda: False)
    return call.reply()


async def events_of_async(call: Call) -> AsyncGenerator[Json, None]:
    while True:
        await wait_until_async(call, lambda: call.events)
        if not call.events:
            break
        yield call.events.popleft()
    call.reply()
