"""A module here defines workflows, unless its name starts with `_`."""
