"""The plain cause of a failure that Java reports with pages of stack."""

import re

_FULL = r"No space left on device|Disk quota exceeded"
_DAMAGED = r"EOFException|ChecksumException|ZipException|Unexpected end of|Premature end of file"


class RunError(OSError):
    """A failure whose cause has been put plainly."""


def was_interrupted(error: BaseException | None) -> bool:
    """Ctrl-C during a call to Java comes back wrapped in another error."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or was_interrupted(error.__context__))


def plain_cause(error: BaseException, temporary_folders: str) -> str | None:
    """None where it is not known. `temporary_folders` names the settings that say where a run writes."""
    text = str(error)
    if re.search(_FULL, text):
        return f"The disk is full. Free some space, or move {temporary_folders} to another disk."
    # Spark reports the death of a Python worker as the end of its stream.
    if "Python worker exited unexpectedly" in text:
        return "One of Spark's Python workers died, most often for lack of memory. Give it more, or use fewer cores."
    if damage := re.search(rf"(?:{_DAMAGED})[^\n]*", text):
        return f"An input file is truncated or damaged ({damage[0].strip()}). Copy or write it again."
    return None
