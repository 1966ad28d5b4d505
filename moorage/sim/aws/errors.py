"""How AWS says no: nearly always with HTTP 400, told apart by code and text."""

from moorage.sim.wire import Refusal


def refused(code: str, message: str) -> Refusal:
    return Refusal(400, code, message)


def invalid(message: str) -> Refusal:
    return refused("ValidationException", message)
