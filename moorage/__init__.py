"""GPU infrastructure through busy clusters, stockouts and crashes.

Each name is imported on first use, so that `import moorage` loads no SDK.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["InvalidStack", "Loaded", "Report", "Unavailable", "down", "load", "status", "up"]

if TYPE_CHECKING:
    from moorage.api import down, load, status, up
    from moorage.model.report import Report
    from moorage.runtime.errors import Unavailable
    from moorage.stackfile.loaded import Loaded
    from moorage.stackfile.problems import InvalidStack
else:
    _HOMES = {
        "InvalidStack": "stackfile.problems",
        "Loaded": "stackfile.loaded",
        "Report": "model.report",
        "Unavailable": "runtime.errors",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"moorage.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return __all__
