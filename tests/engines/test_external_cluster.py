"""A Ray cluster that postprob did not start: the application's own session, or a cluster at an address."""

import json
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import ray

import postprob
from engines.nodes import wait_until
from engines.streams import POSTPROB_COMMAND, generate_mixed_table, read_exact_decisions
from postprob.engines import Deployment
from postprob.engines.ray import connection, placement

pytestmark = pytest.mark.xdist_group("ray")


def test_dataset_is_read_in_order_and_the_application_session_stays_open(application_session, cluster, tmp_path):
    table = generate_mixed_table(1200)
    dataset = ray.data.from_arrow([table.slice(start, 200) for start in range(0, 1200, 200)])
    dataset = dataset.map_batches(lambda batch: batch, batch_format="pyarrow", batch_size=None)
    postprob.run(dataset, "bayes", out=tmp_path / "dataset", engine="ray", shards=1, extractors=1)
    postprob.run(table, "bayes", out=tmp_path / "table")
    assert read_exact_decisions(tmp_path / "dataset") == read_exact_decisions(tmp_path / "table")
    assert ray.is_initialized()
    wait_until(lambda: not cluster.find_actors())


def test_cluster_without_a_free_cpu_is_reported(application_session, monkeypatch):
    monkeypatch.setattr(placement, "FREE_CPU_TIMEOUT_SECONDS", 0)
    ray.get(ray.util.placement_group([{"CPU": 1}] * 3).ready())
    wait_until(lambda: "CPU" not in ray.available_resources())
    with pytest.raises(postprob.EngineError, match="no node of the Ray cluster had a CPU free"):
        Deployment("ray").start_engine()


def test_connection_to_a_second_cluster_is_rejected(application_session, cluster):
    Deployment("ray", cluster.address).start_engine().close()
    Deployment("ray", cluster.address.replace("127.0.0.1", "localhost")).start_engine().close()
    with pytest.raises(postprob.EngineError, match="connected to another Ray"):
        Deployment("ray", "127.0.0.1:1024").start_engine()


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that differs between processes")
def test_directory_that_the_nodes_cannot_access_is_reported(ray_options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(postprob.StorageError, match=r"cannot access the run .* from its node\n.*object storage"):
        postprob.run(generate_mixed_table(300), "bayes", out="/proc/self/cwd/run", snapshot_every=100, **ray_options)


@pytest.mark.parametrize("token_variables", [{}, {"RAY_AUTH_TOKEN": "wrong"}], ids=["missing", "wrong"])
def test_invalid_token_is_reported(cluster, tmp_path, token_variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
    environment |= token_variables | {"HOME": str(tmp_path)}
    options = ["--out", tmp_path / "run", "--engine", "ray", "--address", cluster.address, "--json"]
    result = subprocess.run([*POSTPROB_COMMAND, "run", "-", *options], env=environment, input=b"", capture_output=True)
    assert result.returncode == 2
    expected_error = f"the token for the Ray cluster at {cluster.address} is missing or wrong"
    assert json.loads(result.stdout)["error"] == expected_error


def test_address_without_a_listener_is_reported():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(postprob.EngineError, match=r"no Ray cluster answers at 127\.0\.0\.1"):
            Deployment("ray", f"127.0.0.1:{bound_socket.getsockname()[1]}").start_engine()


def test_http_server_is_not_taken_for_a_head():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(postprob.EngineError, match=r"no Ray cluster answers at .* another protocol"):
            Deployment("ray", f"127.0.0.1:{server.server_port}").start_engine()


def test_unresponsive_head_is_reported_after_the_timeout(ray_options, monkeypatch):
    last_retry_ended = threading.Event()

    def retry_and_fail(**options):
        last_retry_ended.wait()
        raise ConnectionError

    deployment = Deployment(**ray_options)
    with monkeypatch.context() as patch:
        patch.setattr(ray, "init", retry_and_fail)
        patch.setattr(connection, "JOIN_TIMEOUT_SECONDS", 0)
        with pytest.raises(postprob.EngineError, match=r"cannot join the Ray cluster at .* within 0 seconds"):
            deployment.start_engine()
        with pytest.raises(postprob.EngineError, match="still retrying an earlier connection"):
            deployment.start_engine()
        last_retry_ended.set()
    deployment.start_engine().close()


@pytest.mark.parametrize("address", ["head", "head:port", "http://head:8265", "ray://head:10001"])
def test_malformed_address_is_rejected(address):
    with pytest.raises(postprob.InputError, match="is not the address of a Ray head"):
        Deployment("ray", address).start_engine()
