"""The in-process engine, with one thread for each actor. Kernels release the GIL, so the stages run in parallel."""

import os
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, cast

from postprob.engines.base import BASE_IN_FLIGHT_BATCH_COUNT, Engine, EngineSettings, Reply, ResultT, UpstreamT
from postprob.engines.host import Host
from postprob.engines.messages import Message
from postprob.model.arithmetic import ActorAddress
from postprob.schema.threads import ThreadExecutor

# Freeing one large block raises glibc's dynamic mmap threshold. Smaller blocks are then reused from batch to batch,
# which avoids the page faults of new mappings.
bytes(31 << 20)

_CORES_PER_DEFAULT_REPLICA = 4
_MAX_DEFAULT_REPLICA_COUNT = 4


@dataclass(slots=True)
class _LocalHandle:
    host: Host[Any]
    executor: ThreadExecutor
    """Has a single thread, which starts at the first `send`."""


class LocalEngine(Engine):
    """An `Engine` whose `send` runs in the actor's thread, and whose `call` runs in the caller's thread."""

    target_batch_bytes = 8 << 20

    def __init__(self, settings: EngineSettings) -> None:
        core_count = os.cpu_count() or 1
        default_replica_count = max(min(core_count // _CORES_PER_DEFAULT_REPLICA, _MAX_DEFAULT_REPLICA_COUNT), 1)
        self.shard_count = settings.shards or default_replica_count
        self.extractor_count = settings.extractors or default_replica_count
        self.max_in_flight_batches = BASE_IN_FLIGHT_BATCH_COUNT + self.extractor_count
        self._handles: list[_LocalHandle] = []

    def spawn_actors(self, addresses: Sequence[ActorAddress]) -> list[_LocalHandle]:
        handles = []
        for address in addresses:
            executor = ThreadExecutor(1, thread_name_prefix=f"postprob-{address.role}-{address.replica_index}")
            handles.append(_LocalHandle(Host(address, self.shard_count), executor))
        self._handles += handles
        return handles

    def send(
        self, actor: _LocalHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[Reply[UpstreamT]] = ()
    ) -> Reply[ResultT]:
        upstream_futures = cast("Sequence[Future[UpstreamT]]", upstream)
        return cast("Reply[ResultT]", actor.executor.submit(_deliver_message, actor.host, message, upstream_futures))

    def wait(self, reply: Reply[ResultT]) -> ResultT:
        return cast("Future[ResultT]", reply).result()

    def call(
        self, actor: _LocalHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT] = ()
    ) -> ResultT:
        return message.deliver(actor.host, upstream)

    def call_all(
        self, actors: Sequence[_LocalHandle], message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT] = ()
    ) -> list[ResultT]:
        results = []
        for actor in actors:  # This runs for every event, and a comprehension costs an extra call in Python 3.11.
            results.append(message.deliver(actor.host, upstream))
        return results

    def stop_actors(self) -> None:
        while self._handles:
            handle = self._handles.pop()
            handle.executor.shutdown(cancel_futures=True)
            handle.host.release_actor()

    def close(self) -> None:
        self.stop_actors()


def _deliver_message(
    host: Host[Any], message: Message[UpstreamT, ResultT], upstream: Sequence[Future[UpstreamT]]
) -> ResultT:
    return message.deliver(host, [future.result() for future in upstream])
