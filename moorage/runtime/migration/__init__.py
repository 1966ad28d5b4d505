"""Carrying what an earlier version stored in Temporal over to this one: docs/upgrading.md."""
