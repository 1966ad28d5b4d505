"""Simulated GKE, Compute Engine, IAM and Resource Manager."""
