"""The command line: one command a file, each of which parses, calls and prints.

`--help` imports every command, so a command imports the rest of anyloss only when it runs.
"""

from anyloss.cli.app import main

__all__ = ["main"]
