"""Gateways that give the owner access from the `temporal` CLI and the web UI."""
