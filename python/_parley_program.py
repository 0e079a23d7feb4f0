"""The command `parley`. It lies outside the package, whose import would load the engines twice."""

import os
import signal
import sys


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "parley", "bin", "parley")
    os.execv(program, ["parley", *sys.argv[1:]])
