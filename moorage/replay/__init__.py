"""Replays the `keep` policy on a trace of spot capacity."""
