"""Reaching Kubernetes clusters, and the kinds that live in them."""
