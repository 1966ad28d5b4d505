"""Simulated clouds that speak the real wire protocols. `wire` says how a cloud plugs in."""

from moorage.sim.ledger import Call, Ledger, Resource
from moorage.sim.rules import Fault, MachineRule, QuotaRule, RateLimit, StockRule
from moorage.sim.scenario import Scenario, ScenarioError
from moorage.sim.simulator import Simulator

__all__ = [
    "Call",
    "Fault",
    "Ledger",
    "MachineRule",
    "QuotaRule",
    "RateLimit",
    "Resource",
    "Scenario",
    "ScenarioError",
    "Simulator",
    "StockRule",
]
