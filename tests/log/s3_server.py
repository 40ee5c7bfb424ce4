"""A MinIO server on loopback, which stands in for S3."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

ACCESS_KEY = "dummykey"
SECRET_KEY = "dummysecret"
BUCKET = "bucket"

_START_TIMEOUT_SECONDS = 60


def build_uri(endpoint, key, bucket=BUCKET):
    """Return the URI, with credentials, of `key` on the server at `endpoint`, which is `HOST:PORT`."""
    return f"s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket}/{key}?scheme=http&region=us-east-1&endpoint_override={endpoint}"


def find_free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def run_s3_server(executable, directory):
    """Yield the endpoint of a server that has the empty bucket `BUCKET` and keeps all its files in `directory`."""
    endpoint = find_free_endpoint()
    (directory / "data" / BUCKET).mkdir(parents=True)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    log_path = directory / "server.log"
    with log_path.open("w") as log_file:
        command = [executable, "server", "--quiet", "--address", endpoint, directory / "data"]
        process = subprocess.Popen(command, env=environment, stdout=log_file, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not _is_ready(endpoint):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{executable} did not start:\n{log_path.read_text()}")
            time.sleep(0.05)
        yield endpoint
    finally:
        process.kill()
        process.wait()


def _is_ready(endpoint):
    connection = HTTPConnection(endpoint, timeout=5)
    with suppress(OSError):
        connection.request("GET", "/minio/health/cluster", headers={"Connection": "close"})
        with connection.getresponse() as response:
            return response.status == 200
    return False
