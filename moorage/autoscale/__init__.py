"""Deciding how many replicas to run. Pure: no clock, no network and no Temporal."""

from moorage.autoscale.policies import decide
from moorage.autoscale.settings import Settings
from moorage.autoscale.state import State, initial_state

__all__ = ["Settings", "State", "decide", "initial_state"]
