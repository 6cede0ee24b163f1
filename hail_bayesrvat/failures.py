"""The plain cause of a failure, which Java or a worker reports with pages of stack."""

import logging
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

WORKER_DIED = "A Python worker died, most often for lack of memory. Give the run more, or use fewer cores."
QUIET_SECONDS = 4  # before a step shows its progress
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_FULL = r"No space left on device|Disk quota exceeded"
_OPENS, _CLOSES = "[refused] ", " [/refused]"
_DAMAGED = r"EOFException|ChecksumException|ZipException|Unexpected end of|Premature end of file"
_UNREADABLE = r"HailException|VCFParseError|MatrixParseError|TribbleException[\w$]*|NumberFormatException"


class RunError(OSError):
    """A failure whose cause has been put plainly."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def marked(message: Any) -> Any:
    """A refusal, as text or as Hail's expression, that `refusal_in` can find again in Java's report."""
    return _OPENS + message + _CLOSES


@contextmanager
def marking_refusals() -> Iterator[None]:
    """For work on an executor."""
    try:
        yield
    except ValueError as error:
        raise ValueError(marked(str(error))) from None


def refusal_in(error: BaseException) -> str | None:
    found = re.search(f"{re.escape(_OPENS)}(.*?){re.escape(_CLOSES)}", str(error), re.DOTALL)
    return found[1] if found else None


def was_interrupted(error: BaseException | None) -> bool:
    """Ctrl-C during a call to Java comes back wrapped in another error."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or was_interrupted(error.__context__))


class Stop:
    """A handler that gives a scheduler's stop, or a closed terminal, the same clean-up as Ctrl-C."""

    received: signal.Signals | None = None

    def __call__(self, number: int, _frame: Any) -> None:
        self.received = self.received or signal.Signals(number)
        # py4j logs a traceback for every call that is cut short.
        logging.disable()
        # A second signal must not cut the clean-up short.
        if not was_interrupted(sys.exception()):
            raise KeyboardInterrupt


def plain_cause(error: BaseException, temporary_folders: str) -> str | None:
    """None where it is not known. `temporary_folders` names the settings that say where a run writes."""
    text = str(error)
    if re.search(_FULL, text):
        return f"The disk is full. Free some space, or move {temporary_folders} to another disk."
    # Spark reports the death of a Python worker as the end of its stream.
    if "Python worker exited unexpectedly" in text:
        return WORKER_DIED
    if damage := re.search(rf"(?:{_DAMAGED})[^\n]*", text):
        return f"An input file is truncated or damaged ({damage[0].strip()}). Copy or write it again."
    if refused := re.search(rf"(?:{_UNREADABLE}): (.+)", text.rpartition("Error summary: ")[2]):
        where = re.search(r"(\S+):offset \d+: .*\n(.{0,40})", text)
        return f"Hail stopped: {refused[1].strip()}" + (f", in {where[1]} at {where[2]!r}" if where else "")
    return None
