"""Reading a SageMaker variant's load from CloudWatch."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from moorage.activities.autoscaler.metrics.meters import Reading, checked, unknown
from moorage.activities.autoscaler.targets.base import FleetStatus
from moorage.activities.autoscaler.targets.variants import Variant


class _Metric(NamedTuple):
    name: str
    statistic: str
    period: int


_METRICS = {
    "concurrency": _Metric("ConcurrentRequestsPerModel", "Maximum", 10),
    "rate": _Metric("Invocations", "Sum", 60),
    "backlog": _Metric("ApproximateBacklogSize", "Maximum", 60),
}
_LATEST = 120
"""Seconds by which a period's figure may lag its end."""
_SETTLING = 60
"""Seconds for requests to spread over new instances."""


class CloudWatchMeter:
    def __init__(self, variant: Variant, metric: str) -> None:
        self._variant, self._metric_name, self._metric = variant, metric, _METRICS[metric]
        self._sizes: list[tuple[float, int]] = []

    async def read(self, status: FleetStatus) -> Reading:
        now = time.time()
        oldest = now - _LATEST - _SETTLING - 2 * self._metric.period
        self._sizes = [*(each for each in self._sizes if each[0] > oldest), (now, status.ready)]
        at, value = await self._newest(now)
        if self._metric_name != "concurrency":
            return Reading(value / self._metric.period if self._metric_name == "rate" else value)
        # The figure is per instance. Multiplying it by a fleet that has grown since would make the
        # scaling run away.
        sizes = {size for when, size in self._sizes if when >= at - _SETTLING}
        doubt = "the fleet has changed size since this was measured" if len(sizes) > 1 else ""
        return Reading(value * min(sizes), doubt)

    async def _newest(self, now: float) -> tuple[float, float]:
        """The start time and the value of the last complete period that has data."""
        target, (name, statistic, period) = self._variant.target, self._metric
        dimensions = [{"Name": "EndpointName", "Value": target.endpoint}]
        if self._metric_name != "backlog":
            dimensions.append({"Name": "VariantName", "Value": target.variant})
        metric = {"Namespace": "AWS/SageMaker", "MetricName": name, "Dimensions": dimensions}
        end = now - now % period
        reply = await self._variant.aws.call(
            "cloudwatch",
            target.region,
            "GetMetricData",
            MetricDataQueries=[
                {
                    "Id": "load",
                    "MetricStat": {"Metric": metric, "Period": period, "Stat": statistic},
                }
            ],
            StartTime=datetime.fromtimestamp(end - period - _LATEST, UTC),
            EndTime=datetime.fromtimestamp(end, UTC),
            ScanBy="TimestampDescending",
        )
        [result] = reply["MetricDataResults"]
        if not result.get("Values"):
            raise unknown(f"CloudWatch has no recent {name}")
        # The newest sum may still be filling up, so a fall counts only once a second confirms it.
        values = result["Values"][: 2 if statistic == "Sum" else 1]
        return result["Timestamps"][0].timestamp(), max(checked(each, name) for each in values)
