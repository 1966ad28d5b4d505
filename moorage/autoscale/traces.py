"""Requests to replay: read from a CSV file, or drawn from a built-in shape."""

import csv
import math
import random
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

_HOUR = 3600
_LONGEST = 31 * 24 * _HOUR
_COLUMNS = (
    ("timestamp", "time"),
    ("contexttokens", "input_tokens"),
    ("generatedtokens", "output_tokens"),
)

SHAPES: dict[str, Callable[[float], float]] = {
    "steady": lambda at: 6,
    "bursty": lambda at: 12 if at % 600 >= 480 else 4,
    "spike": lambda at: 16 if 900 <= at < 1200 else 4,
    "ramp": lambda at: 2 + 18 * (1 - abs(at / 1800 - 1)),
    "idle": lambda at: 4 if at % 1500 < 600 else 0,
}
"""Requests a second, at each moment of an hour."""


class Request(NamedTuple):
    at: float
    tokens_in: float
    tokens_out: float


class BadTrace(ValueError):
    pass


def draw(shape: str, seed: int = 0) -> list[Request]:
    """Poisson arrivals, with log-normal lengths that average 1,000 tokens in and 200 out."""
    rate, generator = SHAPES[shape], random.Random(seed)
    highest = max(map(rate, range(_HOUR)))

    def tokens(mean: float, spread: float = 0.7) -> int:
        return round(generator.lognormvariate(math.log(mean) - spread**2 / 2, spread))

    requests, at = [], 0.0
    while (at := at + generator.expovariate(highest)) < _HOUR:
        if generator.random() * highest < rate(at):
            requests.append(Request(at, tokens(1000), tokens(200)))
    return requests


def read(path: Path) -> list[Request]:
    """The file's requests in order, with the first at time 0."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = csv.reader(file)
            places = _find_columns(path, next(rows, []))
            requests = sorted(_parse(f"{path}:{rows.line_num}", row, places) for row in rows if row)
    except OSError as error:
        raise BadTrace(f"{path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise BadTrace(f"{path}: not a CSV file in UTF-8 ({error})") from None
    if not requests:
        raise BadTrace(f"{path}: holds no requests")
    if requests[-1].at - requests[0].at > _LONGEST:
        raise BadTrace(f"{path}: spans more than 31 days; are its times in seconds?")
    return [request._replace(at=request.at - requests[0].at) for request in requests]


def _find_columns(path: Path, header: list[str]) -> list[int]:
    places = {name.strip().lower(): place for place, name in enumerate(header)}
    for names in _COLUMNS:
        if not places.keys() & names:
            raise BadTrace(f"{path}:1: the header has no `{names[1]}` column")
    return [next(places[name] for name in names if name in places) for names in _COLUMNS]


def _parse(place: str, row: list[str], columns: list[int]) -> Request:
    try:
        when, tokens_in, tokens_out = (row[column].strip() for column in columns)
        request = Request(seconds_of(when), float(tokens_in), float(tokens_out))
    except (IndexError, ValueError):
        raise BadTrace(f"{place}: expected a time and two counts of tokens") from None
    if not all(0 <= number < math.inf for number in request):
        raise BadTrace(f"{place}: a time or a count is negative or not finite")
    return request


def seconds_of(when: str) -> float:
    """A number of seconds, or an ISO 8601 time, which is in UTC unless it says otherwise."""
    try:
        return float(when)
    except ValueError:
        moment = datetime.fromisoformat(when)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
