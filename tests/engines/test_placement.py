"""The placement groups that reserve resources for the actors, on three nodes with one CPU and 2 GB each."""

from collections import Counter

import pytest
import ray
from ray.util import placement_group, placement_group_table

from engines.nodes import wait_until
from postprob import EngineError
from postprob.engines.ray import placement
from postprob.engines.ray.placement import NodeLostError, Reservation
from postprob.model.arithmetic import ActorAddress

pytestmark = pytest.mark.xdist_group("ray")

IDLE_RESOURCES = (3, 6 << 30)


def get_free_resources():
    resources = ray.available_resources()
    return resources.get("CPU", 0), resources.get("memory", 0)


@pytest.fixture(autouse=True)
def _wait_for_idle_cluster(application_session):
    wait_until(lambda: get_free_resources() == IDLE_RESOURCES)


def list_addresses(shard_count):
    shards = [ActorAddress("shard", index) for index in range(shard_count)]
    return [ActorAddress("extractor", 0), ActorAddress("tracker", 0), *shards, ActorAddress("decider", 0)]


def count_actors_by_node(reservation, roles):
    return Counter(
        placement_group_table(bundle.group)["bundles_to_node_id"][bundle.bundle_index]
        for address, bundle in reservation.placement_by_address.items()
        if address.role in roles
    )


def test_shards_are_placed_round_robin_and_each_node_keeps_a_free_cpu():
    reservation = Reservation(list_addresses(7))
    assert sorted(count_actors_by_node(reservation, {"shard"}).values()) == [2, 2, 3]
    wait_until(lambda: get_free_resources() == (3, (6 << 30) - 10 * (200 << 20)))
    reservation.release()
    wait_until(lambda: get_free_resources() == IDLE_RESOURCES)


def test_node_without_a_whole_free_cpu_gets_no_actor():
    other_job = placement_group([{"CPU": 0.5}])
    assert other_job.wait()
    actor_counts = count_actors_by_node(Reservation(list_addresses(4)), {"extractor", "tracker", "shard", "decider"})
    assert len(actor_counts) == 2
    assert placement_group_table(other_job)["bundles_to_node_id"][0] not in actor_counts


def test_placement_that_exceeds_the_memory_of_the_nodes_is_rejected_and_released(monkeypatch):
    monkeypatch.setattr(placement, "_MEMORY_RELEASE_TIMEOUT_SECONDS", 1)
    with pytest.raises(EngineError, match="too little memory for 34 actors"):
        Reservation(list_addresses(31))
    wait_until(lambda: get_free_resources() == IDLE_RESOURCES)


def test_actors_share_the_cpus_of_a_larger_node_and_its_loss_is_detected(cluster):
    assert placement_group([{"CPU": 1}] * 3).wait()
    with cluster.add_temporary_node(cpu_count=4):
        wait_until(lambda: get_free_resources()[0] == 4)
        reservation = Reservation(list_addresses(1))
        assert [bundle.reserved_cpus for bundle in reservation.placement_by_address.values()] == [1, 0.5, 0.5, 0.5]
        reservation.check_nodes()
    with pytest.raises(NodeLostError):
        wait_until(reservation.check_nodes)
