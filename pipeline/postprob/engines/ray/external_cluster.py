"""Connect to a Ray cluster that postprob did not start, through Ray's public names only."""

import ipaddress
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from postprob.schema.errors import EngineError, InputError

ADDRESS_REMEDY = (
    "Specify the head's HOST:PORT (usually 6379), and run on a node of the cluster or through `ray job submit`."
)
_CONNECT_TIMEOUT_SECONDS = 10
_HTTP2_SETTINGS_FRAME = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
_HTTP2_CLIENT_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _HTTP2_SETTINGS_FRAME
_HTTP2_FRAME_TYPE = slice(3, 4)


@contextmanager
def join_external_cluster(address: str, init_options: Mapping[str, object]) -> Iterator[None]:
    """Call `ray.init` with `init_options` for the cluster at `address`, which is HOST:PORT or "auto"."""
    if address != "auto":
        _check_grpc_server(address)
    try:
        ray.init(address=address, **init_options)
    except Exception as error:
        ray.shutdown()
        if _is_authentication_failure(error):
            raise EngineError(
                f"the token for the Ray cluster at {address} is missing or wrong",
                "Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN to the output of `ray get-auth-token` on the head."
                " If the cluster has no authentication, set RAY_AUTH_MODE=disabled.",
            ) from error
        raise EngineError(f"cannot join the Ray cluster at {address}: {error}", ADDRESS_REMEDY) from error
    try:
        yield
    finally:
        ray.shutdown()


def is_connected_to(address: str) -> bool:
    """Return whether the current Ray session belongs to the cluster at `address`."""
    head_address = ray.get_runtime_context().gcs_address
    try:
        return address in ("auto", head_address) or bool(_resolve_address(address) & _resolve_address(head_address))
    except OSError:
        return False


def _is_authentication_failure(error: BaseException) -> bool:
    """Ray 2.56 raises a `ConnectionError`, whose cause only quotes the traceback of the `AuthenticationError`."""
    return isinstance(error, AuthenticationError) or AuthenticationError.__name__ in str(error.__cause__)


def _check_grpc_server(address: str) -> None:
    """Raise an error unless `address` answers in HTTP/2. On the dashboard's port, Ray would retry for minutes."""
    try:
        with socket.create_connection(_parse_address(address), _CONNECT_TIMEOUT_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_CLIENT_PREFACE)
            with connection.makefile("rb") as response:
                frame_header = response.read(len(_HTTP2_SETTINGS_FRAME))
            if frame_header[_HTTP2_FRAME_TYPE] != _HTTP2_SETTINGS_FRAME[_HTTP2_FRAME_TYPE]:
                raise ConnectionError("the server on that port uses another protocol")
    except OSError as error:
        problem = f"no Ray cluster answers at {address}: {error.strerror or error}"
        raise EngineError(problem, ADDRESS_REMEDY) from error


def _resolve_address(address: str) -> set[tuple[str, int]]:
    """Return each IP address of HOST:PORT, with the port. As in Ray, loopback also stands for this node's address."""
    host, port = _parse_address(address)
    ips = {str(socket_address[0]) for *_, socket_address in socket.getaddrinfo(host, port)}
    if any(ipaddress.ip_address(ip).is_loopback for ip in ips):
        ips.add(ray.util.get_node_ip_address())
    return {(ip, port) for ip in ips}


def _parse_address(address: str) -> tuple[str, int]:
    """Split HOST:PORT into the host and the port."""
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    raise InputError(f'"{address}" is not the address of a Ray head', ADDRESS_REMEDY)
