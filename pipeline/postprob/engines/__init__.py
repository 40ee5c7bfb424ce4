"""The actors at run time: the same graph, in this process or on Ray.

ActorPipeline (pipeline.py)   cuts events into batches, and tracks the model's configuration
ActorGraph (graph.py)         routes each batch: extractor -> tracker -> shards -> decider
Engine (base.py)              creates the hosts, transports the messages and waits for the replies
Message (messages.py)         calls one method of an actor or of its host
Host (host.py)                owns one actor, in the thread or process where it runs
"""

from postprob.engines.base import ActorLostError, Engine, Reply
from postprob.engines.deployment import Deployment

__all__ = ["ActorLostError", "Deployment", "Engine", "Reply"]
