"""The owner of one actor. It creates, replaces and saves the actor, so that actors themselves need no I/O."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Generic, TypeVar, cast

from postprob.log.layout import HEADER_FILE
from postprob.log.snapshots import SnapshotState, StateFiles, write_state
from postprob.log.storage import Storage
from postprob.model.arithmetic import Actor, ActorAddress, Arithmetic
from postprob.schema.errors import StorageError
from postprob_actors.decider.decider import Decider
from postprob_actors.extractor.tracker import Tracker
from postprob_actors.messages import State
from postprob_actors.plan import Plan
from postprob_actors.shard import Shard

ActorT = TypeVar("ActorT", bound=Actor)
StatefulActor = Tracker | Shard | Decider
"""The actors that learn. An extractor has no state to save or restore."""

_RULE_STATE_PREFIX = "rule/"


class Host(Generic[ActorT]):
    """The receiver of the messages for one address. It lives in the thread or the process that runs its actor."""

    actor: ActorT
    """Set by `start_actor` or `load_snapshot`, and deleted by `release_actor`."""
    _arithmetic: Arithmetic

    def __init__(self, address: ActorAddress, shard_count: int) -> None:
        self._address = address
        self._shard_count = shard_count
        self._is_stateful = address.role != "extractor"

    def start_actor(self, arithmetic: Arithmetic, plan: Plan, state: State | None) -> None:
        """Create the actor with `arithmetic`, which also creates all its later replacements."""
        self._arithmetic = arithmetic
        self.replace_actor(plan, state)

    def load_snapshot(
        self, arithmetic: Arithmetic, plan: Plan, storage: Storage, array_names_by_file: Mapping[str, Sequence[str]]
    ) -> None:
        """Create the actor from a snapshot's state files."""
        if self._is_stateful:
            self._check_run_is_accessible(storage)
        self.start_actor(arithmetic, plan, SnapshotState(storage, array_names_by_file))

    def replace_actor(self, plan: Plan, state: State | None = None) -> None:
        """Replace the actor with a new one for `plan`, which is untrained unless `state` is given."""
        [actor] = self._arithmetic.create_actors(plan, [self._address], self._shard_count)
        self.actor = cast(ActorT, actor)
        if state is not None and self._is_stateful:
            self._stateful_actor.restore_state(state)

    def apply_plan(self, plan: Plan, has_new_rule: bool) -> None:
        """Migrate the learned state to a `plan` with more characteristics or another decision rule."""
        previous_actor = self.actor
        self.replace_actor(plan)
        match self._address.role:
            case "tracker":
                cast(Tracker, self.actor).adopt_state(cast(Tracker, previous_actor))
            case "shard":
                cast(Shard, self.actor).adopt_state(cast(Shard, previous_actor))
            case "decider":
                state = dict(cast(Decider, previous_actor).export_state())
                if has_new_rule:
                    state = {name: array for name, array in state.items() if not name.startswith(_RULE_STATE_PREFIX)}
                self._stateful_actor.restore_state(state)

    def export_state(self) -> State:
        """Return the actor's learned state as named arrays."""
        return dict(self._stateful_actor.export_state()) if self._is_stateful else {}

    def save_state(self, storage: Storage) -> StateFiles:
        """Write the actor's part of a snapshot."""
        self._check_run_is_accessible(storage)
        actor_name = f"{self._address.role}{self._address.replica_index}"
        return write_state(storage, actor_name, self._stateful_actor.export_state())

    def release_actor(self) -> None:
        """Free the actor's memory now, even if references to this host remain."""
        with suppress(AttributeError):  # The actor was never started.
            del self.actor

    @property
    def _stateful_actor(self) -> StatefulActor:
        return cast(StatefulActor, self.actor)

    def _check_run_is_accessible(self, storage: Storage) -> None:
        """Reject a node that does not share the driver's file system, where a saved snapshot would be unreachable."""
        if storage.read_file(HEADER_FILE) is None:
            role, replica_index = self._address
            raise StorageError(
                f"{role} {replica_index} cannot access the run {storage.name} from its node",
                "Keep the run on object storage (s3://...), or in a directory that all nodes mount at the same path.",
            )
