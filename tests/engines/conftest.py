import pytest
import ray

from engines.nodes import Nodes


@pytest.fixture(scope="package", autouse=True)
def _disable_metadata_service():
    """Stop S3 clients, in this process and on the nodes, from querying the cloud metadata service."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="package")
def cluster():
    with Nodes.start_cluster(3) as cluster:
        yield cluster


@pytest.fixture
def application_session(cluster):
    """A Ray session that the application, and not postprob, has opened."""
    with ray.init(cluster.address, log_to_driver=False):
        yield


@pytest.fixture
def ray_options(cluster):
    return {"engine": "ray", "address": cluster.address, "shards": 1, "extractors": 1}


@pytest.fixture(params=["local", "ray"])
def engine_options(request):
    """The options that select each engine in turn."""
    return request.getfixturevalue("ray_options") if request.param == "ray" else {"engine": "local"}
