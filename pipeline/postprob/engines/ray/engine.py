"""The Ray engine, with one process for each actor on the nodes of a cluster."""

import itertools
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from logging import INFO
from typing import Any, cast

import ray
from ray.exceptions import ActorDiedError, GetTimeoutError, RayError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from postprob.engines.base import BASE_IN_FLIGHT_BATCH_COUNT, EngineSettings, Reply, ResultT, UpstreamT
from postprob.engines.messages import Message
from postprob.engines.ray.actor import RayActor, describe_release
from postprob.engines.ray.connection import connect_to_ray
from postprob.engines.ray.placement import NodeLostError, Placement, Reservation, wait_for_free_capacity
from postprob.engines.ray.replies import describe_root_cause, fetch_result
from postprob.engines.ray.serialization import pack_message
from postprob.model.arithmetic import ActorAddress
from postprob.schema.diagnostics import log_diagnostic
from postprob.schema.errors import EngineError

_CPUS_PER_DEFAULT_REPLICA = 4
_MAX_DEFAULT_REPLICA_COUNT = 16
_MAX_SPAWN_ATTEMPTS = 4
_START_TIMEOUT_SECONDS = 600
"""The resources are already reserved, but a node may first have to install a job's packages."""
_NODE_CHECK_INTERVAL_SECONDS = 1
_SAME_RELEASE_REMEDY = "Install the same release of postprob on every node."


@dataclass
class _RayHandle:
    remote_actor: Any
    """Ray's handle to a `RayActor`."""
    sequence_numbers: Iterator[int] = field(default_factory=itertools.count)


class RayEngine:
    """An `Engine` whose replies are `ObjectRef`s. Nothing is restarted or retried: a death raises `ActorLostError`."""

    target_batch_bytes = 32 << 20

    def __init__(self, settings: EngineSettings) -> None:
        self._handles: list[_RayHandle] = []
        self._reservations: list[Reservation] = []
        with ExitStack() as stack:
            stack.enter_context(connect_to_ray(settings.address))
            stack.callback(self.stop_actors)
            cpu_count, node_count = wait_for_free_capacity()
            self._exit_stack = stack.pop_all()
        replica_count = cpu_count // _CPUS_PER_DEFAULT_REPLICA
        self.shard_count = settings.shards or min(max(node_count, replica_count), _MAX_DEFAULT_REPLICA_COUNT)
        self.extractor_count = settings.extractors or min(max(2, replica_count), cpu_count, _MAX_DEFAULT_REPLICA_COUNT)
        self.max_in_flight_batches = BASE_IN_FLIGHT_BATCH_COUNT + self.extractor_count

    def spawn_actors(self, addresses: Sequence[ActorAddress]) -> list[_RayHandle]:
        """Place and start the actors, and retry if an actor or a selected node dies meanwhile."""
        for _ in range(_MAX_SPAWN_ATTEMPTS):
            try:
                return self._spawn_actors_once(addresses)
            except (NodeLostError, RayError) as error:
                reason = describe_root_cause(error)
                log_diagnostic(INFO, "placing the actors again", None, "ray", reason=reason)
        raise EngineError(f"the actors could not be started: {reason}", "`ray status` shows the free resources.")

    def send(
        self, actor: _RayHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[Reply[UpstreamT]] = ()
    ) -> Reply[ResultT]:
        return _submit_message(actor, message, upstream)

    def wait(self, reply: Reply[ResultT]) -> ResultT:
        return cast(ResultT, fetch_result(reply))

    def call(
        self, actor: _RayHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT] = ()
    ) -> ResultT:
        return self.wait(_submit_message(actor, message, upstream))

    def call_all(
        self, actors: Sequence[_RayHandle], message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT] = ()
    ) -> list[ResultT]:
        replies = [_submit_message(actor, message, upstream) for actor in actors]
        return [self.wait(reply) for reply in replies]

    def stop_actors(self) -> None:
        handles, self._handles = self._handles, []
        reservations, self._reservations = self._reservations, []
        if ray.is_initialized():  # The application may already have shut down its own Ray session.
            for handle in handles:
                ray.kill(handle.remote_actor)
            for reservation in reservations:
                reservation.release()

    def close(self) -> None:
        self._exit_stack.close()

    def _spawn_actors_once(self, addresses: Sequence[ActorAddress]) -> list[_RayHandle]:
        reservation = Reservation(addresses)
        try:
            group_id = secrets.token_hex(3)
            placements = reservation.placement_by_address
            handles = [self._spawn_actor(address, placements[address], group_id) for address in addresses]
            _wait_for_startup(handles, reservation)
        except BaseException:
            reservation.release()  # This also kills the actors in it.
            raise
        self._handles += handles
        self._reservations.append(reservation)
        return handles

    def _spawn_actor(self, address: ActorAddress, placement: Placement, group_id: str) -> _RayHandle:
        process_title = f"postprob_{address.role}_{address.replica_index}"
        strategy = PlacementGroupSchedulingStrategy(placement.group, placement.bundle_index)
        actor_class = _create_actor_class(process_title).options(
            name=f"{process_title}_{group_id}", num_cpus=placement.reserved_cpus, scheduling_strategy=strategy
        )
        return _RayHandle(actor_class.remote(address, self.shard_count))


def _submit_message(
    actor: _RayHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT | Reply[UpstreamT]]
) -> Reply[ResultT]:
    """Call `RayActor.receive_message` remotely. Ray replaces each `ObjectRef` in `upstream` with its value."""
    packed_message = pack_message(message)  # This can fail, so it must precede the use of a sequence number.
    object_ref = actor.remote_actor.receive_message.remote(next(actor.sequence_numbers), packed_message, *upstream)
    return cast("Reply[ResultT]", object_ref)


@cache
def _create_actor_class(process_title: str) -> Any:
    """Return a remote subclass of `RayActor` named `process_title`, because Ray titles a process after that class."""
    return ray.remote(max_restarts=0, max_task_retries=0)(type(process_title, (RayActor,), {}))


def _wait_for_startup(handles: Sequence[_RayHandle], reservation: Reservation) -> None:
    """Wait until every actor responds. An `EngineError` means that a retry cannot succeed."""
    try:
        node_releases = _fetch_node_releases(handles, reservation)
    except RuntimeEnvSetupError as error:
        problem = f"a node cannot set up the job's environment: {describe_root_cause(error)}"
        raise EngineError(problem, "See Ray's logs.") from error
    except ActorDiedError as error:
        if error.actor_init_failed:
            last_line = str(error).strip().splitlines()[-1]
            raise EngineError(f"a node cannot run postprob: {last_line}", _SAME_RELEASE_REMEDY) from error
        raise
    driver_release = describe_release()
    for node_release in node_releases:
        if node_release != driver_release:
            raise EngineError(f"a node has {node_release}, but this process has {driver_release}", _SAME_RELEASE_REMEDY)


def _fetch_node_releases(handles: Sequence[_RayHandle], reservation: Reservation) -> list[str]:
    object_refs = [handle.remote_actor.describe_release.remote() for handle in handles]
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            return list(ray.get(object_refs, timeout=_NODE_CHECK_INTERVAL_SECONDS))
        except GetTimeoutError:
            reservation.check_nodes()
    raise EngineError(f"the actors did not start within {_START_TIMEOUT_SECONDS} seconds", "See Ray's logs.")
