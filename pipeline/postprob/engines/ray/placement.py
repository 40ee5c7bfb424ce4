"""Reserve the nodes, CPUs and memory of the actors with Ray's placement groups."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.util import placement_group, placement_group_table, remove_placement_group

from postprob.model.arithmetic import ActorAddress
from postprob.schema.errors import EngineError

FREE_CPU_TIMEOUT_SECONDS = 30.0
_RESERVATION_TIMEOUT_SECONDS = 5.0
"""Ray grants or refuses a reservation within milliseconds, unless a node is unresponsive."""
_MEMORY_RELEASE_TIMEOUT_SECONDS = 5
"""Ray frees the memory of stopped actors asynchronously. `PlacementGroup.wait` truncates a fraction of a second."""
_POLL_INTERVAL_SECONDS = 0.2
_RESERVATION_POLL_INTERVAL_SECONDS = 0.01
_CPU_SHARES = (1, 0.5, 0.25, 0)
"""An actor reserves the first of these numbers of CPUs that is free."""
_BASE_ACTOR_BYTES = 200 << 20
"""The memory of an actor's process before it has learned anything."""

PlacementGroup = Any


class NodeLostError(Exception):
    """A selected node died before its actors had started."""

    def __init__(self) -> None:
        super().__init__("a selected node died")


class FreeCapacity(NamedTuple):
    cpu_count: int
    node_count: int
    """An upper bound, because Ray reports the free CPUs only for the whole cluster."""


@dataclass(frozen=True)
class Placement:
    group: PlacementGroup
    bundle_index: int
    reserved_cpus: float


class Reservation:
    """A `Placement` for each address. `release` frees them, and so does the end of the job.

    Shards are assigned round-robin to the nodes that have a whole CPU free, to spread their memory. One CPU on each of
    those nodes stays unreserved. Otherwise the tasks that read a Ray Dataset would deadlock with the actors.
    """

    def __init__(self, addresses: Sequence[ActorAddress]) -> None:
        self.placement_by_address: dict[ActorAddress, Placement] = {}
        self._actor_count = len(addresses)
        self._groups: list[PlacementGroup] = []
        shards = [address for address in addresses if address.role == "shard"]
        other_actors = [address for address in addresses if address.role != "shard"]
        try:
            with ExitStack() as spare_cpus:
                node_ids = _hold_spare_cpus(spare_cpus)
                for start in range(0, len(shards), len(node_ids)):
                    self._reserve_group(shards[start : start + len(node_ids)], node_ids, "STRICT_SPREAD")
                if other_actors:
                    self._reserve_group(other_actors, node_ids, "SPREAD")
        except BaseException:
            self.release()
            raise

    def check_nodes(self) -> None:
        """Raise `NodeLostError` if a bundle has no node. Its actor would wait indefinitely to start."""
        if any(placement_group_table(group)["state"] != "CREATED" for group in self._groups):
            raise NodeLostError

    def release(self) -> None:
        while self._groups:
            remove_placement_group(self._groups.pop())

    def _reserve_group(self, addresses: Sequence[ActorAddress], node_ids: Sequence[str], strategy: str) -> None:
        for cpus in _CPU_SHARES:
            group = _request_group([{"CPU": cpus, "memory": _BASE_ACTOR_BYTES}] * len(addresses), node_ids, strategy)
            self._groups.append(group)
            if _wait_for_grant(group) if cpus else group.wait(_MEMORY_RELEASE_TIMEOUT_SECONDS):
                for bundle_index, address in enumerate(addresses):
                    self.placement_by_address[address] = Placement(group, bundle_index, cpus)
                return
            remove_placement_group(self._groups.pop())
        if _list_node_ids().issuperset(node_ids):
            raise EngineError(
                f"the Ray nodes that have a CPU free have too little memory for {self._actor_count:,} actors",
                f"Each actor needs {_BASE_ACTOR_BYTES >> 20} MB in addition to its counts."
                " Reduce --shards or --extractors.",
            )
        raise NodeLostError


def wait_for_free_capacity() -> FreeCapacity:
    """Wait until the cluster has a CPU free."""
    for _ in _poll_for_free_cpu():
        if cpu_count := int(ray.available_resources().get("CPU", 0)):
            return FreeCapacity(cpu_count, min(cpu_count, len(_list_node_ids())))
    raise _create_no_free_cpu_error()


def _hold_spare_cpus(stack: ExitStack) -> list[str]:
    """Reserve, until `stack` closes, one CPU on each node that has one free. Return those nodes, at least one."""
    for _ in _poll_for_free_cpu():
        with ExitStack() as requests:
            group_by_node_id = {}
            for node_id in _list_node_ids():
                group_by_node_id[node_id] = _request_group([{"CPU": 1}], [node_id], "PACK")
                requests.callback(remove_placement_group, group_by_node_id[node_id])
            if node_ids := [node_id for node_id, group in group_by_node_id.items() if _wait_for_grant(group)]:
                stack.enter_context(requests.pop_all())
                return node_ids
    raise _create_no_free_cpu_error()


def _poll_for_free_cpu() -> Iterator[None]:
    """Yield immediately, and then at intervals until the timeout."""
    deadline = time.monotonic() + FREE_CPU_TIMEOUT_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
        yield


def _create_no_free_cpu_error() -> EngineError:
    return EngineError(
        f"no node of the Ray cluster had a CPU free within {FREE_CPU_TIMEOUT_SECONDS:.0f} seconds",
        "Add a worker node, or wait for other jobs to finish. `ray status` shows the resources in use.",
    )


def _list_node_ids() -> set[str]:
    """Return the live nodes that have at least one CPU, whether or not it is free."""
    return {node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1}


def _request_group(bundles: list[dict[str, float]], node_ids: Sequence[str], strategy: str) -> PlacementGroup:
    """Request `bundles` on `node_ids`. No new node could satisfy the request, so the autoscaler adds none."""
    selector = {"ray.io/node-id": f"in({','.join(node_ids)})"}
    return placement_group(bundles, strategy, bundle_label_selector=[selector] * len(bundles))


def _wait_for_grant(group: PlacementGroup) -> bool:
    """Return whether Ray grants `group` with the resources that are free now."""
    deadline = time.monotonic() + _RESERVATION_TIMEOUT_SECONDS
    while (description := placement_group_table(group))["state"] != "CREATED":
        scheduling_state = description.get("stats", {}).get("scheduling_state")
        if scheduling_state in ("NO_RESOURCES", "INFEASIBLE") or time.monotonic() > deadline:
            return False
        time.sleep(_RESERVATION_POLL_INTERVAL_SECONDS)
    return True
