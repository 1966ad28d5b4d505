"""The SDK's API models, without their documentation.

A run loads nine of them before its first write. This halves the time and saves 20 MB.
"""

import gzip
import json
from pathlib import Path
from typing import Any

from botocore.loaders import JSONFileLoader, Loader

from moorage.model.base import Json


class _WithoutDocumentation(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        """Gives plain dicts. The SDK's loader gives OrderedDicts, which are twice the size."""
        for suffix, unpack in ((".json", bytes), (".json.gz", gzip.decompress)):
            if (path := Path(file_path + suffix)).is_file():
                return json.loads(unpack(path.read_bytes()), object_hook=_undocumented)
        return None


def _undocumented(part: Json) -> Json:
    if isinstance(part.get("documentation"), str):  # Otherwise it is a field of that name.
        part["documentation"] = ""
    return part


LOADER = Loader(file_loader=_WithoutDocumentation())
"""Shared by every session, as it caches what it has parsed."""
