"""Keeping the SDKs' logs off the terminal."""

import functools
import logging
import os
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path

_FORMAT = "%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"


class _Redacted(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from moorage.activities.providers.registry import secrets_in

        return secrets_in(os.environ).hide(super().format(record))


@functools.cache
def silence() -> None:
    """Drop logs and warnings, unless `MOORAGE_LOG` names a file for them."""
    logging.captureWarnings(True)
    logging.raiseExceptions = False
    sys.unraisablehook = _log_unraisable
    file = os.environ.get("MOORAGE_LOG")
    _add(logging.FileHandler(file) if file else logging.NullHandler())


def keep_in(folder: Path) -> None:
    _add(RotatingFileHandler(folder / "moorage.log", maxBytes=2**22, backupCount=1, delay=True))


def _log_unraisable(ignored: "sys.UnraisableHookArgs") -> None:
    """A worker that cannot stop in time leaves workflows, which fail as Python discards them."""
    logging.getLogger(__name__).warning("Ignored in %r: %r", ignored.object, ignored.exc_value)


def _add(handler: logging.Handler) -> None:
    handler.setFormatter(_Redacted(_FORMAT))
    logging.getLogger().addHandler(handler)
