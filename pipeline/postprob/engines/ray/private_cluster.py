"""Run a single-node Ray cluster that listens only on loopback and makes no outbound connection.

Ray has no public option for either property, so this module, and no other, uses private names of Ray. Any release may
change them. The cluster therefore starts only if they exist, and is shut down unless its sockets show their effect.
"""

import ipaddress
import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil
import ray

from postprob.engines.ray.overrides import override_attribute, override_environment_variable
from postprob.schema.errors import EngineError

_EXIT_TIMEOUT_SECONDS = 30


def _skip_process(*arguments: object, **keywords: object) -> None:
    """Replace a method of Ray's `Node` that would start a process."""


_ATTRIBUTE_OVERRIDES = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,
    "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,  # Each worker would start through `uv run`.
    # The API server queries cloud metadata addresses, even with the dashboard and usage reports disabled.
    "ray._private.node.Node.start_api_server": _skip_process,
    "ray._private.node.Node.start_monitor": _skip_process,  # This is the autoscaler.
    "ray._private.node.Node.start_log_monitor": _skip_process,
}
_ENVIRONMENT_OVERRIDES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This sets ENABLE_RAY_CLUSTER in the child processes, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # At Ray's default of 15, any busy process starves the actors.
}


@contextmanager
def run_private_cluster(init_options: Mapping[str, object]) -> Iterator[None]:
    """Start a cluster by calling `ray.init` with `init_options`. On exit, shut it down and wait for its processes."""
    get_driver_port = _create_driver_port_getter()
    with _enable_token_authentication():
        node_processes: list[psutil.Process] = []
        try:
            node_processes = _start_node(init_options)
            _check_listening_sockets(node_processes, get_driver_port())
            yield
        finally:
            ray.shutdown()
            psutil.wait_procs(node_processes, _EXIT_TIMEOUT_SECONDS)


@contextmanager
def confine_to_loopback() -> Iterator[None]:
    """Confine, for their whole lifetime, the Ray nodes that start in this context. Restore Ray's defaults on exit."""
    with ExitStack() as stack:
        for qualified_name, value in _ATTRIBUTE_OVERRIDES.items():
            _resolve_private_name(qualified_name)
            owner_name, _, name = qualified_name.rpartition(".")
            stack.enter_context(override_attribute(_resolve_private_name(owner_name), name, value))
        for name, text in _ENVIRONMENT_OVERRIDES.items():
            stack.enter_context(override_environment_variable(name, text))
        if not _is_loopback(node_ip_address := ray.util.get_node_ip_address()):
            raise _create_confinement_error(f"its node would have the address {node_ip_address}")
        yield


@contextmanager
def _enable_token_authentication() -> Iterator[None]:
    """Make token authentication the default, which it is not in Ray 2.56. Every local user can connect to loopback."""
    load_configuration = _resolve_private_name("ray._raylet.Config.initialize")
    try:
        with override_environment_variable("RAY_AUTH_MODE", os.environ.get("RAY_AUTH_MODE", "token")):
            load_configuration("")
            yield
    finally:
        load_configuration("")


def _resolve_private_name(qualified_name: str) -> Any:
    try:
        return pkgutil.resolve_name(qualified_name)
    except (AttributeError, ImportError) as error:
        raise _create_confinement_error(f"{qualified_name} does not exist") from error


def _start_node(init_options: Mapping[str, object]) -> list[psutil.Process]:
    """Start the head node, and return its processes that are children of this process."""
    with confine_to_loopback():
        try:
            # If Ray detected a TPU, it would query a metadata address about it.
            context = ray.init("local", include_dashboard=False, num_gpus=0, resources={"TPU": 0}, **init_options)
        except Exception as error:
            raise EngineError(f"Ray did not start: {error}", "Check the free memory, or use --engine local.") from error
    node_processes = []
    for process in psutil.Process().children():
        with suppress(psutil.Error):
            if any(context.address_info["session_dir"] in argument for argument in process.cmdline()):
                node_processes.append(process)
    return node_processes


def _check_listening_sockets(node_processes: Sequence[psutil.Process], driver_port: int) -> None:
    """Raise an error unless `node_processes`, their descendants and `driver_port` listen on loopback only.

    The other sockets of this process are the application's.
    """
    try:
        addresses = [address for process in node_processes for address in _list_listening_addresses(process)]
        if not addresses:
            raise _create_confinement_error("its listening sockets were not found")
        for process in node_processes:
            addresses += [address for child in process.children(True) for address in _list_listening_addresses(child)]
        addresses += [(ip, port) for ip, port in _list_listening_addresses(psutil.Process()) if port == driver_port]
    except (psutil.Error, OSError) as error:
        raise _create_confinement_error(f"its listening sockets cannot be inspected: {error}") from error
    for ip, port in addresses:
        if not _is_loopback(ip):
            raise _create_confinement_error(f"it listened on {ip}, port {port}, and was shut down")


def _create_driver_port_getter() -> Callable[[], int]:
    """Return a function that gets the port of Ray's server in this process, once the cluster has started."""
    worker = _resolve_private_name("ray._private.worker.global_worker")
    get_owner_address = _resolve_private_name("ray._raylet.CoreWorker.get_owner_address")
    parse_address = _resolve_private_name("ray.core.generated.common_pb2.Address.FromString")
    return lambda: parse_address(get_owner_address(worker.core_worker, ray.put(None))).port


def _list_listening_addresses(process: psutil.Process) -> list[tuple[str, int]]:
    try:
        return [socket.laddr for socket in process.net_connections("tcp") if socket.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:  # An idle worker may have exited.
        return []


def _is_loopback(ip: str) -> bool:
    return ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback


def _create_confinement_error(reason: str) -> EngineError:
    return EngineError(
        f"cannot confine a private cluster of Ray {ray.__version__} to loopback: {reason}",
        "Use --engine local, or pass the --address of a cluster that you have started.",
    )
