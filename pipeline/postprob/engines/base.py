"""The interface that the local engine and the Ray engine implement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    from postprob.engines.messages import Message
    from postprob.model.arithmetic import ActorAddress

UpstreamT = TypeVar("UpstreamT")
ResultT = TypeVar("ResultT")
ResultT_co = TypeVar("ResultT_co", covariant=True)

ActorHandle = Any
"""An engine's reference to one host. Only the engine that created it can use it."""

BASE_IN_FLIGHT_BATCH_COUNT = 4
"""The number of batches that may be in flight in addition to one for each extractor."""


class ActorLostError(Exception):
    """An actor or its node died. All actors must then be rebuilt from a snapshot and the log."""


class Reply(Generic[ResultT_co]):
    """The opaque type of a message's future result. At run time it is a `Future` or a Ray `ObjectRef`."""


class EngineSettings(Protocol):
    """The fields of a `Deployment` that an engine reads. None selects the engine's default."""

    @property
    def address(self) -> str | None: ...

    @property
    def shards(self) -> int | None: ...

    @property
    def extractors(self) -> int | None: ...


class Engine(Protocol):
    """A transport for messages. Each actor receives its messages one at a time, in order, and at most once."""

    shard_count: int
    extractor_count: int
    target_batch_bytes: int
    """The target size of one batch's values and evidence."""
    max_in_flight_batches: int

    def spawn_actors(self, addresses: Sequence[ActorAddress]) -> list[ActorHandle]:
        """Create a `Host` for each address. Its actor is created by a `StartActor` or `LoadSnapshot` message."""

    def send(
        self, actor: ActorHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[Reply[UpstreamT]] = ()
    ) -> Reply[ResultT]:
        """Enqueue `message` without blocking. It is delivered with the results of the `upstream` replies.

        Those results pass directly between the actors. If one is an error, the returned reply has that error.
        """

    def wait(self, reply: Reply[ResultT]) -> ResultT:
        """Block until `reply` is ready, and return its result or raise its error."""

    def call(
        self, actor: ActorHandle, message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT] = ()
    ) -> ResultT:
        """Deliver `message` synchronously, possibly in the caller's thread. No other message may be in flight."""

    def call_all(
        self, actors: Sequence[ActorHandle], message: Message[UpstreamT, ResultT], upstream: Sequence[UpstreamT] = ()
    ) -> list[ResultT]:
        """Apply `call` to each of `actors`, in parallel if that is faster."""

    def stop_actors(self) -> None:
        """Terminate all actors. The engine can still spawn new ones."""

    def close(self) -> None:
        """Terminate all actors, and release the engine's resources."""
