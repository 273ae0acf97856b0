"""The command line: one command a file, each of which parses, calls and prints.

`--help` imports every command, so a command imports the rest of anyloss only when it runs.
"""

import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    # Imported here, so that Ctrl-C is as quiet during the imports as after them.
    try:
        from anyloss.cli.process import interruptible

        with interruptible():
            from anyloss.cli.app import run

            run(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
