"""The owner's ways in for Temporal's own tools: the `temporal` CLI and the web UI."""
