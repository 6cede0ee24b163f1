"""The `hail-bayesrvat` command. Nothing slow is imported until the arguments are parsed."""

import logging
import re
import signal
import sys
import traceback
from collections.abc import Sequence

from ..failures import STOP_SIGNALS, RunError, Stop, plain_cause, was_interrupted
from .arguments import PROGRAM, build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = build_parser().parse_args(argv)
    stop, disabled = Stop(), logging.root.manager.disable
    # Under nohup, a closed terminal is to be ignored.
    wanted = [n for n in STOP_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) is not signal.SIG_IGN]
    handlers = {number: signal.signal(number, stop) for number in wanted}
    try:
        if options.cores is not None and options.cores < 1:
            raise ValueError("--cores must be at least 1")
        from . import commands

        getattr(commands, options.command)(options)
    except (Exception, KeyboardInterrupt) as error:
        if options.traceback:
            traceback.print_exc()
        if stop.received or was_interrupted(error):
            number = stop.received or signal.SIGINT
            cause = "interrupted" if number == signal.SIGINT else f"stopped by {number.name}"
            print(f"{PROGRAM}: {cause}.", file=sys.stderr)
            return 128 + number
        print(f"{PROGRAM}: error: {_describe(error)}", file=sys.stderr)
        return 1
    finally:
        logging.disable(disabled)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 0


def _describe(error: BaseException) -> str:
    """The cause, without Java's stack."""
    text = re.split(r"\n+(?:Java|Hail) stack trace:|\n-{5,}|\n\tat ", str(error))[0].strip()
    explained = isinstance(error, ValueError | RunError)
    if not explained and (cause := plain_cause(error, "--out, --tmp-dir or the variable TMPDIR")):
        return cause
    if re.search(r"Invalid locus|not in the reference genome|not within the range", text):
        return f"{text}\nIs the genome build another? Name it with --reference."
    if isinstance(error, ValueError | OSError) or type(error).__module__.startswith("hail"):
        return text
    return f"{type(error).__name__}: {text} (--traceback shows where)"
