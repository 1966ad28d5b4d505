"""What the record offers clean-up as grounds for deleting a leftover that runs."""

from moorage.decisions.roles import note, reconsider_kept
from moorage.model.location import Location
from moorage.model.resource import Ownership, ResourceRef
from moorage.model.state import Record, TrackedResource


def ref(kind, key, generation=1, **location):
    ownership = Ownership(stack="s", key=key, generation=generation, uid="1")
    return ResourceRef(kind=kind, name=key, location=Location(**location), ownership=ownership)


def tell(record, ref, role, **fields):
    note(record, TrackedResource(ref=ref, role=role, **fields), 0, run="r", planned=False)
    reconsider_kept(record)


def test_a_redeployed_resource_beats_a_newer_one_only_by_winning_their_race():
    old, new = ref("k", "chat", region="east"), ref("k", "chat", 2, region="west")
    record = Record(stack="s")
    tell(record, old, "current")
    tell(record, new, "pending_deletion")
    assert record.winners(record.find(new)) == []

    tell(record, old, "current", won_generation=2)
    tell(record, old, "current")  # As the next run does.

    assert record.winners(record.find(new)) == [old]


def test_a_cluster_that_was_kept_for_its_pool_goes_once_the_pool_is_given_up():
    cluster = ref("gke.cluster", "main", region="east")
    pool = ref("gke.node_pool", "gpus", region="east", cluster="main")
    record = Record(stack="s")
    tell(record, pool, "attempt")
    tell(record, cluster, "pending_deletion")
    tell(record, cluster, "kept", rejected_grounds=record.grounds(record.find(cluster)))
    assert record.find(cluster).role == "kept"

    tell(record, pool, "pending_deletion")

    assert record.find(cluster).role == "pending_deletion"
