"""The `hushsum` command."""

import signal
import sys

from hushsum import _native


def main() -> int:
    """Run it with this process's arguments, and return its exit status."""
    # The command hears Ctrl-C itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["hushsum", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
