"""What a replay is compared with."""

from statistics import fmean

from moorage.replay.market import Market, Score


def staying_put(market: Market) -> Score:
    """One spot pool that waits for its zone to come back, as the mean over the zones."""
    scores = [
        market.score([market.next_pool(zone, span.start) for span in spans])
        for zone, spans in market.stock.items()
    ]
    return Score(*map(fmean, zip(*scores, strict=True)))


def on_demand(market: Market) -> Score:
    return market.score([market.next_pool(None, market.span.start)])


def in_hindsight(market: Market) -> Score:
    """The cheapest pools that leave no gap, each requested `delay` before it is needed.

    Spot costs no more than on-demand, so a best schedule takes a spot pool as soon as it can be
    ready, and goes to on-demand only as one ends. This finds the shortest path over those moments.
    """
    delay, price, (start, end) = market.delay, market.spot_price, market.span
    spans = [span for each in market.stock.values() for span in each]
    moments = sorted(
        moment
        for index, span in enumerate(spans)
        if span.start + delay < span.end
        for moment in ((span.start + delay, False, index), (span.end, True, index))
    )
    # The least bill so far that ends on on-demand, and on each spot pool that could be running.
    now, on_demand_bill = start + delay, delay
    spot_bills: dict[int, float] = {}
    for at, ends, index in moments:
        on_demand_bill += at - now
        spot_bills = {each: bill + price * (at - now) for each, bill in spot_bills.items()}
        now = at
        if ends:
            overlap = delay if at < end else 0
            on_demand_bill = min(on_demand_bill, spot_bills.pop(index) + overlap)
        else:
            before = min([on_demand_bill, *spot_bills.values()]) if at > start + delay else 0
            spot_bills[index] = before + price * delay
    return Score(on_demand(market).availability, (on_demand_bill + end - now) / market.seconds)
