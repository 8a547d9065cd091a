"""What a thread does while it waits for the library: it shows warnings and progress."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from hushsum._errors import HushsumWarning

QUIET_SECONDS = 1.0

_check: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)


@contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Call `check` often while the library works. An exception from it ends that work."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


class Watch:
    """The library makes one for each call."""

    def __init__(self, label: str) -> None:
        self._stage = label
        self._started = time.monotonic()
        self._shown = ""

    def show(self, label: str, detail: str | None) -> None:
        self._stage = f"{label}, {detail}" if detail else label

    def warn(self, message: str) -> None:
        self.close()
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("hushsum."):
            level, frame = level + 1, frame.f_back
        warnings.warn(message, HushsumWarning, stacklevel=level)

    def tick(self) -> None:
        if check := _check.get():
            check()
        seconds = time.monotonic() - self._started
        if seconds >= QUIET_SECONDS and _is_watched():
            self._draw(f"hushsum: {self._stage} ({seconds:.0f} s)")

    def close(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if line != self._shown:
            print(f"\r{line:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = line


def _is_watched() -> bool:
    """Whether a person sees this thread's output, at a terminal or in a notebook."""
    is_live = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return is_live and threading.current_thread() is threading.main_thread()
