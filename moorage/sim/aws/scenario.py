"""The part of a scenario that only AWS reads."""

from pydantic import Field

from moorage.sim.settings import Seconds, Settings


class AwsScenario(Settings):
    account: str = Field(default="123456789012", pattern=r"^[0-9]{12}$")
    broken_images: list[str] = []
    """Globs for the images whose containers fail the ping health check."""
    buckets: dict[str, str] = {}
    """The regions of S3 buckets. Any other is in the region in its name, or else everywhere."""
    pending_update: Seconds = 0
    """How long a write to a scalable target lasts. One that overlaps it is refused."""

    # Where the real service is known to vary, or is not known at all, either can be had.
    delete_orphans_targets: bool = False
    deregistered_target_lingers: bool = False
    pool_edit_changes_type: bool = True
    live_config_refused: bool = True
