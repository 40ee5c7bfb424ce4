import shutil
from functools import partial

import pytest

from log.s3_server import build_uri, run_s3_server


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    """The `HOST:PORT` of an S3 server. Mark its tests `xdist_group("s3")`, so that only one worker starts it."""
    executable = shutil.which("minio")
    if executable is None:
        pytest.skip("minio is not on PATH; conda-forge has it as minio-server")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with run_s3_server(executable, tmp_path_factory.mktemp("s3")) as endpoint:
            yield endpoint


@pytest.fixture(scope="session")
def build_s3_uri(s3_endpoint):
    """A function of `key` and optionally `bucket` that returns a URI, with credentials, on the S3 server."""
    return partial(build_uri, s3_endpoint)
