"""AWS's errors. Nearly all are HTTP 400, and differ only in code and text."""

from moorage.sim.wire import Refusal


def refused(code: str, message: str) -> Refusal:
    return Refusal(400, code, message)


def invalid(message: str) -> Refusal:
    return refused("ValidationException", message)
