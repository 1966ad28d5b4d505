"""Measures moorage, and Terraform beside it, against the simulated cloud."""
