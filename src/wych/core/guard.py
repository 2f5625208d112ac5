"""Keep an object whole under threads and interrupts.

A class needs only a `_lock`, which is a `threading.RLock`. Its methods that change it are `guarded`,
and those that read it are `locked`.
"""

import _signal  # `signal` wraps these calls in enums, which would take longer than learning a row.
import threading
import time
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

# Their handlers tend to raise: Ctrl-C, a request to end, and a time limit.
_SIGNALS = [getattr(_signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(_signal, name)]
_PATIENCE = 1.0  # seconds, after which a second signal is no longer held back

# Python runs handlers in the main thread alone, so no other thread touches these.
_handlers: dict[int, Any] = {}
_held: dict[int, float] = {}  # when each signal came


def locked(method: Method) -> Method:
    """Let one thread at a time into the object."""

    @wraps(method)
    def wrapper(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, wrapper)


def guarded(method: Method) -> Method:
    """Lock the object, and hold Ctrl-C back until the method returns or calls `allow_interrupt`."""

    @wraps(method)
    def wrapper(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            if _handlers or not _in_main_thread():
                return method(self, *arguments, **keywords)
            try:
                for number in _SIGNALS:
                    if callable(handler := _signal.getsignal(number)):
                        _handlers[number] = handler
                        _signal.signal(number, _hold)
                return method(self, *arguments, **keywords)
            finally:
                _restore_handlers()

    return cast(Method, wrapper)


def allow_interrupt() -> None:
    """Act on the signals that were held back. Call this often in long work, wherever the state is whole."""
    while _held and _in_main_thread():
        number, _ = _held.popitem()
        _handlers[number](number, None)


def _in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _hold(number: int, frame: FrameType | None) -> None:
    if time.monotonic() - _held.setdefault(number, time.monotonic()) > _PATIENCE:
        allow_interrupt()  # The user insists, as when kernels are being compiled.


def _restore_handlers() -> None:
    try:
        for number in reversed(_handlers):  # Ctrl-C may act from its turn on, so it goes last.
            if (newer := _signal.signal(number, _handlers[number])) is not _hold:
                _signal.signal(number, newer)  # A handler has put another in its own place.
        if _held:
            allow_interrupt()
    finally:
        _handlers.clear()
        _held.clear()
