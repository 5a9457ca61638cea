"""Ctrl-C and SIGTERM."""

import signal
import sys
from typing import Any


class Interruption:
    """Turns both signals into a `KeyboardInterrupt`, so that a command cleans up after itself.

    The exception can get lost: Python drops one that is raised in a finalizer, and libraries turn
    it into errors of their own. So the signal is also remembered, and raised again later.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._too_late = False

    def __enter__(self) -> None:
        self._handlers = {
            number: signal.signal(number, self._handle)
            for number in (signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(number) is not signal.SIG_IGN
        }

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self.last_chance()

    def last_chance(self) -> None:
        """Stop if a signal has come. From here on, the command runs to its end."""
        self._too_late = True
        if self.received:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: Any) -> None:
        if not self._too_late:
            self.received = number
            if sys.exception() is None:  # Otherwise it could cut a clean-up short.
                raise KeyboardInterrupt
