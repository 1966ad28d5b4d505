"""Observing a stack, and working out its plan."""
