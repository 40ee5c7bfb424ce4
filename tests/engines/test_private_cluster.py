"""The Ray cluster that postprob starts for itself."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pytest
import ray
from ray._private import services

from engines.nodes import TIMEOUT_SECONDS, find_actor_processes, is_running, wait_until
from engines.streams import POSTPROB_COMMAND
from postprob import EngineError
from postprob.engines import Deployment
from postprob.engines.ray import private_cluster
from postprob.engines.ray.private_cluster import confine_to_loopback

pytestmark = pytest.mark.xdist_group("ray")

SHARED_CONNECTION_SCRIPT = """
import json, os, signal, threading
import psutil, ray
from postprob.engines import Deployment
from postprob.engines.ray import open_task_pool

engines = []
thread = threading.Thread(target=lambda: engines.append(Deployment("ray").start_engine()))
thread.start()
thread.join()
with open_task_pool(workers=1) as pool:
    engines[0].close()
    engines[0].close()
    error_types = [type(pool.submit(*call).exception()).__name__ for call in [(os._exit, 1), (int, "x")]]
    task_result = pool.submit(pow, 2, exp=5).result()
print(json.dumps({
    "error_types": error_types,
    "task_result": task_result,
    "is_initialized": ray.is_initialized(),
    "child_count": len(psutil.Process().children()),
    "has_default_sigterm_handler": signal.getsignal(signal.SIGTERM) == signal.SIG_DFL,
}))
"""


def get_environment_without_ray_settings():
    """Return the environment without any RAY_ variable, so that the confinement can come only from postprob."""
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}


def list_sockets(process):
    try:
        return process.net_connections("inet")
    except psutil.NoSuchProcess:  # An idle worker may have exited.
        return []


def get_executable_name(process):
    return " ".join(process.cmdline()).split()[0].rpartition("/")[2]


def is_loopback(ip_address):
    return ipaddress.ip_address(ip_address.removeprefix("::ffff:")).is_loopback


def test_cluster_uses_only_loopback_has_no_api_server_and_exits_on_sigint(tmp_path):
    options = ["--out", tmp_path / "run", "--model", "bayes", "--engine", "ray", "--extractors=1"]
    command = [*POSTPROB_COMMAND, "run", "-", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=get_environment_without_ray_settings(), text=True) as run:
        try:
            driver = psutil.Process(run.pid)
            run.stdin.write('{"x": "a", "label": "A"}\n')
            run.stdin.flush()
            wait_until(lambda: run.poll() is not None or (tmp_path / "run/header.json").exists())
            assert find_actor_processes(driver).keys() == {"extractor_0", "tracker_0", "shard_0", "decider_0"}

            descendants = driver.children(recursive=True)
            sockets = [entry for process in [driver, *descendants] for entry in list_sockets(process)]
            # The listeners are the four actors, the driver, the GCS and the raylet.
            assert sum(entry.status == psutil.CONN_LISTEN for entry in sockets) >= 7
            endpoints = [endpoint for entry in sockets for endpoint in (entry.laddr, entry.raddr) if endpoint]
            assert [endpoint for endpoint in endpoints if not is_loopback(endpoint.ip)] == []
            # The API server would be another child of the driver.
            assert sorted(map(get_executable_name, driver.children())) == ["gcs_server", "raylet"]
            assert all(process.environ()["RAY_AUTH_MODE"] == "token" for process in driver.children())
        finally:
            run.send_signal(signal.SIGINT)
        assert run.wait(TIMEOUT_SECONDS) == 130
    wait_until(lambda: not any(map(is_running, descendants)))


def test_confinement_skips_the_lookup_of_an_external_ip_address(monkeypatch):
    """On a machine without a network, the previous test would pass even if Ray did this lookup."""
    monkeypatch.setattr(services.ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda address: "external")
    with confine_to_loopback():
        assert is_loopback(services.get_node_ip_address())
    assert services.get_node_ip_address() == "external"


@pytest.mark.parametrize(
    "name",
    [
        "ray._private.ray_constants.ENABLE_RAY_CLUSTER",
        "ray._private.node.Node.start_api_server",
        "ray._private.node.Node.start_monitor",
        "ray._raylet.Config",
    ],
)
def test_cluster_does_not_start_if_a_private_name_is_missing(name, monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.delattr(name)
    with pytest.raises(EngineError, match=f"cannot confine .* to loopback: {name}.* does not exist"):
        Deployment("ray").start_engine()


def test_cluster_does_not_start_if_ray_selects_an_external_ip_address(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "192.0.2.1")
    with pytest.raises(EngineError, match=r"would have the address 192\.0\.2\.1"):
        Deployment("ray").start_engine()


def test_cluster_is_shut_down_if_a_descendant_listens_beyond_loopback(monkeypatch):
    """The sockets are only reported as exposed."""
    list_addresses = private_cluster._list_listening_addresses
    inspected_processes = []

    def list_exposed_addresses(process):
        inspected_processes.append(process)
        return list_addresses(process) if process in psutil.Process().children() else [("::", 81)]

    monkeypatch.setattr(private_cluster, "_list_listening_addresses", list_exposed_addresses)
    with pytest.raises(EngineError, match="it listened on ::, port 81"):
        Deployment("ray").start_engine()
    assert not ray.is_initialized()
    wait_until(lambda: [process for process in inspected_processes if is_running(process)] == [psutil.Process()])


def test_only_the_port_of_ray_is_checked_in_the_driver(monkeypatch):
    node_process = Mock(children=lambda recursive: [])
    addresses = {node_process: [("::ffff:127.0.0.1", 6379)], psutil.Process(): [("0.0.0.0", 80), ("::1", 81)]}
    monkeypatch.setattr(private_cluster, "_list_listening_addresses", addresses.get)
    private_cluster._check_listening_sockets([node_process], driver_port=81)
    with pytest.raises(EngineError, match=r"it listened on 0\.0\.0\.0, port 80"):
        private_cluster._check_listening_sockets([node_process], driver_port=80)
    with pytest.raises(EngineError, match="listening sockets were not found"):
        private_cluster._check_listening_sockets([], driver_port=81)


def test_cluster_outlives_the_starting_thread_and_stops_with_its_last_reference():
    result = subprocess.run(
        [sys.executable, "-c", SHARED_CONNECTION_SCRIPT],
        env=get_environment_without_ray_settings(),
        stdout=subprocess.PIPE,
        check=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert json.loads(result.stdout) == {
        "error_types": ["ActorLostError", "ValueError"],
        "task_result": 32,
        "is_initialized": False,
        "child_count": 0,
        "has_default_sigterm_handler": True,
    }
