"""The command line. `app` declares it, and imports a command's code only when it is run."""

from moorage.cli.app import main

__all__ = ["main"]
