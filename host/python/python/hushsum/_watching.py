"""What a thread does while it waits for the library: it shows warnings and progress."""

import atexit
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from hushsum._errors import HushsumWarning

QUIET_SECONDS = 1.0
EXIT_SECONDS = 3.0

Check = Callable[[int | None], None]
"""It is given the number of the round whose reports are awaited, if there is one."""

_check: ContextVar[Check | None] = ContextVar("check", default=None)
_working: set["Watch"] = set()
_exiting = threading.Event()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_working.clear)


@contextmanager
def checking(check: Check) -> Iterator[None]:
    """Call `check` often while the library works. An exception from it ends that work."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def warn(message: str) -> None:
    """As from the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("hushsum."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, HushsumWarning, stacklevel=level)


@atexit.register
def _end_other_threads() -> None:
    """Python would kill a daemon thread within the library, and the process would crash."""
    _exiting.set()
    deadline = time.monotonic() + EXIT_SECONDS
    while _working and time.monotonic() < deadline:
        time.sleep(0.01)
    # They have yet to leave the library's own frames.
    time.sleep(0.01 * (threading.active_count() > 1))


class Watch:
    """The library makes one for each call, and closes it."""

    def __init__(self, label: str) -> None:
        self._stage = label
        self._started = time.monotonic()
        self._shown = ""
        self._awaited: int | None = None
        _leave_at_exit()
        _working.add(self)

    def wait(self, number: int, reports: int, clients: int) -> None:
        self._awaited, self._stage = number, f"waiting, {reports} of {clients} clients"

    def show(self, label: str, detail: str | None) -> None:
        self._stage = f"{label}, {detail}" if detail else label

    def warn(self, message: str) -> None:
        self._draw("")
        warn(message)

    def tick(self) -> None:
        _leave_at_exit()
        if check := _check.get():
            check(self._awaited)
        seconds = time.monotonic() - self._started
        if seconds >= QUIET_SECONDS and _is_watched():
            self._draw(f"hushsum: {self._stage} ({seconds:.0f} s)")

    def close(self) -> None:
        _working.discard(self)
        self._draw("")

    def _draw(self, line: str) -> None:
        if line != self._shown:
            print(f"\r{line:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = line


def _leave_at_exit() -> None:
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit


def _is_watched() -> bool:
    """Whether a person sees this thread's output, at a terminal or in a notebook."""
    is_live = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return is_live and threading.current_thread() is threading.main_thread()
