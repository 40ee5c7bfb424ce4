"""The Ray actor that runs a `Host` in a worker process."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from postprob.engines.base import ActorLostError
from postprob.engines.host import Host
from postprob.engines.ray.replies import RemoteFailure, capture_failure
from postprob.engines.ray.serialization import PackedMessage, unpack_message
from postprob.model.arithmetic import CURRENT_ARITHMETIC, ActorAddress


def describe_release() -> str:
    """Return the versions installed in this process, which must be equal on the driver and on every node."""
    return f"postprob {version('postprob')} with arithmetic {CURRENT_ARITHMETIC.version}"


class RayActor:
    """It must have no `async` method and never be restarted. Otherwise Ray silently reorders or repeats calls."""

    def __init__(self, address: ActorAddress, shard_count: int) -> None:
        self._host: Host[Any] = Host(address, shard_count)
        self._name = f"{address.role} {address.replica_index}"
        self._next_sequence_number = 0

    def __repr__(self) -> str:
        return self._name

    def describe_release(self) -> str:
        return describe_release()

    def receive_message(self, sequence_number: int, message: PackedMessage, *upstream: object) -> object:
        """Deliver `message`, and return its result or a `RemoteFailure`.

        Sequence numbers start at 0, and after a gap every later message is rejected. The `upstream` results are
        separate arguments because Ray resolves only the `ObjectRef`s at the top level of a call.
        """
        return capture_failure(self._deliver_message, sequence_number, message, upstream)

    def _deliver_message(self, sequence_number: int, message: PackedMessage, upstream: Sequence[object]) -> object:
        if sequence_number != self._next_sequence_number:
            raise ActorLostError(
                f"{self._name}: expected sequence_number={self._next_sequence_number}, received {sequence_number}"
            )
        self._next_sequence_number += 1
        for result in upstream:
            if isinstance(result, RemoteFailure):
                return result
        return unpack_message(message).deliver(self._host, upstream)
