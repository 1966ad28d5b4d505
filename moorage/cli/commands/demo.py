"""`demo`."""

from pathlib import Path

from moorage.cli.commands.up import bring_up, read_request
from moorage.cli.console import Screen
from moorage.cli.exits import Exit
from moorage.cli.options import Source
from moorage.cli.simulation import simulated
from moorage.cli.views.lists import ledger_view

STACK = Path(__file__).with_name("demo-stack.yaml")
SCENARIO = Path(__file__).with_name("demo-scenario.yaml")

_INTRODUCTION = (
    "The cloud is simulated; Temporal and the Google and AWS SDKs are real. What is in store: a "
    "new GKE cluster that is too busy for its GPU pool, a zone with no L4s, and a SageMaker "
    "region with no instances."
)


def demo() -> Exit:
    screen = Screen()
    screen.note(_INTRODUCTION)
    screen.note(f"The stack file is {STACK}", "dim")
    with simulated(str(SCENARIO)) as simulator:
        request = read_request(Source((str(STACK),)), (), None, screen)
        status = bring_up(screen, request, detach=False, throwaway=True)
        screen.result(ledger_view(simulator.ledger))
    return status
