"""A multi-node Ray cluster on this machine that is confined to loopback, and helpers that inspect its processes."""

import os
import re
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.authentication_test_utils import reset_auth_token_state
from ray.cluster_utils import Cluster

from postprob.engines.ray.private_cluster import confine_to_loopback

_NODE_OPTIONS = {"num_cpus": 1, "resources": {"TPU": 0}, "memory": 2 << 30, "object_store_memory": 300 << 20}
_FAST_HEALTH_CHECK_CONFIG = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
TIMEOUT_SECONDS = 240
"""This only keeps a failing test from hanging the suite."""


class RunningActor(NamedTuple):
    process: psutil.Process
    node: Any


class Nodes:
    def __init__(self, cluster):
        self._cluster = cluster
        self.address = cluster.address

    @classmethod
    @contextmanager
    def start_cluster(cls, node_count):
        """Start a cluster of `node_count` nodes with one CPU each, and shut it down on exit."""
        # A separate RAY_TMPDIR hides the cluster from `ray.init("auto")` in other processes. It is directly under
        # /tmp because the length of a socket path is limited.
        with (
            confine_to_loopback(),
            tempfile.TemporaryDirectory(dir="/tmp") as directory,
            patch.dict(os.environ, RAY_TMPDIR=directory, RAY_AUTH_MODE="token"),
        ):
            reset_auth_token_state()
            ensure_token_if_auth_enabled()
            head_options = _NODE_OPTIONS | {"_system_config": _FAST_HEALTH_CHECK_CONFIG}
            cluster = Cluster(initialize_head=True, head_node_args=head_options)
            try:
                for _ in range(node_count - 1):
                    cluster.add_node(**_NODE_OPTIONS)
                yield cls(cluster)
            finally:
                cluster.shutdown()

    def find_actors(self):
        """Return each `RunningActor` by its name, such as "shard_0"."""
        actors = {}
        for node in self._cluster.list_all_nodes():
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
            actors |= {name: RunningActor(process, node) for name, process in find_actor_processes(raylet).items()}
        return actors

    @contextmanager
    def add_temporary_node(self, cpu_count):
        """Add a node, and kill it on exit."""
        node = self._cluster.add_node(**_NODE_OPTIONS | {"num_cpus": cpu_count})
        try:
            yield
        finally:
            self._cluster.remove_node(node, allow_graceful=False)

    def replace_node(self, node):
        """Kill `node` without a graceful shutdown, and add a new node."""
        self._cluster.remove_node(node, allow_graceful=False)
        self._cluster.add_node(**_NODE_OPTIONS)


def find_actor_processes(ancestor):
    """Return the actor processes that descend from the process `ancestor`, by actor name."""
    process_by_name = {}
    for process in ancestor.children(recursive=True):
        with suppress(psutil.Error):
            if match := re.match(r"ray::postprob_([a-z]+_\d+)", " ".join(process.cmdline())):
                process_by_name[match[1]] = process
    return process_by_name


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result
