"""The two errors that fastrl raises on purpose, and its one notice."""

from __future__ import annotations

from typing import Any

INTERRUPTED = 130  # the exit status after Ctrl-C, as a shell reports it


class ModelError(ValueError):
    """The model or an option is invalid. The message names the place and the way out."""


class ConvergenceError(RuntimeError):
    """The tolerance was not proved, because a limit was reached or progress stopped.

    Attributes:
        solution: The best answer so far, whose bounds hold, or None if there is none.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class InterpreterNotice(UserWarning):
    """A user's class could not be compiled, and runs in Python. The message names the line."""
