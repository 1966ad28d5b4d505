"""Pods are moved before their nodes go, through a real API server and its disruption budgets."""
