"""Deterministic orchestration. Nothing here knows a cloud, or reads a resource's spec."""
