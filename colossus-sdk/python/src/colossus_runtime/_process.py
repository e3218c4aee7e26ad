"""The sidecar's process, and the lines on its pipes."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from ._errors import SidecarError

STDERR_BYTES = 4096


def find_program() -> str:
    if chosen := os.environ.get("COLOSSUS_BIN"):
        return chosen
    bundled = Path(__file__).parent / "bin" / ("colossus.exe" if sys.platform == "win32" else "colossus")
    if not bundled.exists():
        remedy = "install the wheel for this platform, or set COLOSSUS_BIN"
        raise SidecarError("this copy of colossus-runtime has no `colossus` program", kind="config", remedy=remedy)
    return str(bundled)


class Process:
    """A running `colossus worker --stdio`. It ends when its stdin closes, as that does if this process dies."""

    def __init__(self, arguments: list[str]) -> None:
        program = find_program()
        # In a group of its own, it does not get the Ctrl-C that is meant for one run.
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        try:
            self._child = subprocess.Popen(
                [program, "worker", "--stdio", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                creationflags=flags,
            )
        except OSError as cause:
            remedy = "check COLOSSUS_BIN, or install colossus-runtime again"
            raise SidecarError(f"{program} cannot be started: {cause}", kind="config", remedy=remedy) from cause
        self.pid = self._child.pid
        self.is_inherited = False
        """Whether this is a copy in a forked process."""
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._stderr = b""
        _running.add(self)

    def start(self, on_line: Callable[[bytes], None], on_exit: Callable[[int, str], None]) -> None:
        """Starts the threads, so that no caller blocks on a pipe or is interrupted within a line."""
        start_thread("colossus-stdin", self._write)
        self._stderr_reader = start_thread("colossus-stderr", self._read_stderr)
        self._reader = start_thread("colossus-stdout", lambda: self._read(on_line, on_exit))

    def send(self, line: bytes) -> None:
        self._lines.put(line)

    def close_input(self) -> None:
        self._lines.put(None)

    def kill(self) -> None:
        self._child.kill()

    def wait(self) -> None:
        self._reader.join()

    def _write(self) -> None:
        assert self._child.stdin
        # If the pipe breaks, the reader reports the sidecar's end.
        with suppress(OSError), self._child.stdin as stdin:
            while line := self._lines.get():
                rest = memoryview(line)
                while rest:
                    rest = rest[stdin.write(rest) :]

    def _read_stderr(self) -> None:
        assert self._child.stderr
        with self._child.stderr as stderr:
            while piece := stderr.read(STDERR_BYTES):
                self._stderr = (self._stderr + piece)[-STDERR_BYTES:]

    def _read(self, on_line: Callable[[bytes], None], on_exit: Callable[[int, str], None]) -> None:
        assert isinstance(self._child.stdout, io.RawIOBase)
        with io.BufferedReader(self._child.stdout, 64 << 10) as stdout:
            for line in stdout:
                # A process that is killed can leave half a line.
                if line.endswith(b"\n"):
                    on_line(line)
        self.close_input()
        exit_code = self._child.wait()
        # A process that it started may still have that pipe.
        self._stderr_reader.join(1)
        on_exit(exit_code, self._stderr.decode(errors="replace").strip())

    def _leave_to_parent(self) -> None:
        self.is_inherited = True
        if self._child.stdin:
            self._child.stdin.close()


def start_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


_running: weakref.WeakSet[Process] = weakref.WeakSet()


def _after_fork() -> None:
    # A forked child that kept a sidecar's stdin would keep that sidecar alive.
    for process in _running:
        process._leave_to_parent()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
