"""What is specific to object storage: URIs, credentials, conditional puts and failures of the server."""

import os
import pickle
import threading
import traceback
from datetime import timedelta

import pytest
from pyarrow import fs

import postprob
from engines.streams import generate_mixed_table
from log.s3_mock import run_mock_s3_server
from log.s3_server import ACCESS_KEY, SECRET_KEY, build_uri, find_free_endpoint
from postprob.log.storage import object_client, object_store, open_storage
from postprob.log.storage.object_client import create_client, parse_object_uri

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(autouse=True)
def _isolate_aws_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


@pytest.fixture
def mock_server():
    with run_mock_s3_server() as server:
        yield server


def assert_round_trip(uri):
    open_storage(uri).write_file("file", b"data")
    assert open_storage(uri).read_range("file", 0, 4) == b"data"


def test_second_writer_is_fenced_and_the_chain_stays_valid(build_s3_uri):
    run_uri = build_s3_uri("two-writers")
    with postprob.Recognizer("bayes", log=run_uri) as recognizer:
        recognizer.decide({"x": 0.0})
    with postprob.Recognizer(log=run_uri) as first_writer, postprob.Recognizer(log=run_uri) as second_writer:
        receipt = first_writer.decide({"x": 1.0}).receipt
        with pytest.raises(postprob.StorageError, match="second writer"):
            second_writer.decide({"x": 2.0})
    assert postprob.verify(run_uri, receipt).vouched == 2
    assert postprob.replay(run_uri).events == 2


def test_commit_does_not_list_the_store(build_s3_uri, monkeypatch):
    with postprob.Recognizer("bayes", log=build_s3_uri("no-listing")) as recognizer:
        recognizer.decide({"x": 0.0})
        with monkeypatch.context() as patch:
            patch.setattr(object_store.ObjectStorage, "_list_directory", None)
            assert [recognizer.decide({"x": 1.0}).t for _ in range(3)] == [1, 2, 3]


def test_failed_write_leaves_no_object(build_s3_uri):
    storage = open_storage(build_s3_uri("failed"))
    with pytest.raises(TypeError):
        storage.write_file("segment", object())
    assert storage.list_names() == []


def test_error_message_omits_the_secret_key(build_s3_uri):
    with pytest.raises(postprob.StorageError, match="s3://absent/run") as error_info:
        postprob.run(generate_mixed_table(30), "bayes", out=build_s3_uri("run", bucket="absent"))
    assert SECRET_KEY not in str(error_info.value)


@pytest.mark.parametrize("fault", ["error after write", "disconnect after write", "conflict"])
def test_create_file_succeeds_after_a_spurious_conflict(mock_server, fault):
    storage = open_storage(build_uri(mock_server.endpoint, "run"))
    assert storage.create_file("0", b"first")
    mock_server.put_count, mock_server.next_put_fault = 0, fault
    assert storage.create_file("1", b"second")
    assert mock_server.put_count == 2
    assert mock_server.objects == {"/bucket/run/0": b"first", "/bucket/run/1": b"second"}


def test_store_that_ignores_the_condition_is_refused(mock_server):
    mock_server.ignores_condition = True
    storage = open_storage(build_uri(mock_server.endpoint, "run"))
    for _ in range(2):
        with pytest.raises(postprob.StorageError, match="ignores the condition"):
            storage.create_file("0", b"data")
    assert mock_server.objects == {}


def test_store_that_checks_the_condition_without_a_lock_is_refused(mock_server):
    mock_server.race_barrier = threading.Barrier(2, timeout=0.5)
    with pytest.raises(postprob.StorageError, match=r"[2-8] of 8 concurrent conditional puts"):
        open_storage(build_uri(mock_server.endpoint, "run")).create_file("0", b"data")
    assert mock_server.objects == {}


def test_temporary_file_is_kept_while_a_probe_may_use_it(build_s3_uri, monkeypatch):
    storage = open_storage(build_s3_uri("temporary"))
    storage.write_file(".probe.unfinished", b"")
    storage.remove_temporary_files()
    assert storage.has_file(".probe.unfinished")
    monkeypatch.setattr(object_store, "_MAX_PROBE_DURATION", timedelta(0))
    storage.remove_temporary_files()
    assert not storage.has_file(".probe.unfinished")


def test_every_operation_fails_when_the_endpoint_is_down(monkeypatch):
    monkeypatch.setitem(object_client._RETRY_CONFIG, "max_retries", 0)
    storage = open_storage(build_uri(find_free_endpoint(), "run"))
    calls = [(method, ()) for method in (storage.list_names, storage.read_file, storage.has_file, storage.remove_file)]
    calls += [(storage.read_range, (0, 1)), (storage.write_file, (b"x",)), (storage.create_file, (b"x",))]
    for method, arguments in calls:
        with pytest.raises(postprob.StorageError, match=r"s3://bucket/run/name: .*Connection refused"):
            method("name", *arguments)


def test_rejected_credentials_are_not_in_the_traceback(build_s3_uri):
    uri = build_s3_uri("run").replace(SECRET_KEY, SECRET_KEY + "2")
    with pytest.raises(postprob.StorageError, match="SignatureDoesNotMatch") as error_info:
        open_storage(uri).read_file("file")
    text = "".join(traceback.format_exception(error_info.value))
    assert ACCESS_KEY not in text
    assert SECRET_KEY not in text


def test_credentials_and_endpoint_come_from_the_environment(s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_endpoint}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    assert_round_trip("s3://bucket/environment")


def test_uri_overrides_the_environment(build_s3_uri, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"http://{find_free_endpoint()}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "other")
    assert_round_trip(build_s3_uri("override"))


def test_credentials_come_from_aws_profile(s3_endpoint, monkeypatch, tmp_path):
    profile = f"[audit]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
    (tmp_path / "credentials").write_text(profile)
    uri = f"s3://bucket/profile?endpoint_override=http://{s3_endpoint}"
    with pytest.raises(postprob.StorageError, match="AccessDenied"):
        open_storage(uri).list_names()
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(postprob.StorageError, match=r"profile \(absent\)"):
        open_storage(uri).list_names()
    monkeypatch.setenv("AWS_PROFILE", "audit")
    storage = open_storage(uri)
    assert storage.create_file("file", b"data")
    assert pickle.loads(pickle.dumps(storage)).has_file("file")


def test_bucket_is_created_if_the_uri_allows_it(build_s3_uri):
    storage = open_storage(build_s3_uri("run", bucket="created") + "&allow_bucket_creation=true")
    assert storage.list_names() == []
    assert storage.create_file("file", b"data")
    assert storage.list_names() == ["file"]


def test_keys_are_those_of_pyarrow(build_s3_uri):
    uri = build_s3_uri("a%20b/c=%C3%A9/")
    filesystem, path = fs.FileSystem.from_uri(uri)
    filesystem.create_dir(path)
    storage = open_storage(uri)
    assert storage.list_names(include_hidden=True) == []
    storage.write_file("file", b"data")
    assert filesystem.get_file_info("bucket/a b/c=é/file").size == 4


def test_region_is_discovered_unless_the_uri_has_one(monkeypatch):
    monkeypatch.setattr(fs, "resolve_s3_region", {"bucket": "eu-north-1"}.get)
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    assert parse_object_uri("s3://bucket/run").config["region"] == "eu-north-1"
    assert parse_object_uri("s3://bucket/run?region=eu-west-1").config["region"] == "eu-west-1"


@pytest.mark.parametrize(
    ("uri", "expected_config"),
    [
        ("gs://anonymous@data/a/b?endpoint_override=127.0.0.1:1&scheme=http", {"base_url": "http://127.0.0.1:1"}),
        ("abfs://data@account.dfs.core.windows.net/a/b", {"account_name": "account"}),
        ("abfss://account.blob.core.windows.net/data/a/b?sv=1&sig=x%2B", {"sas_key": "sv=1&sig=x%2B"}),
        ("abfs://account@127.0.0.1:1/data/a/b?enable_tls=false", {"endpoint": "http://127.0.0.1:1/account"}),
        ("abfs://account@data/a/b?credential_kind=anonymous", {"account_name": "account", "skip_signature": True}),
    ],
)
def test_gcs_and_azure_uris_configure_a_client(uri, expected_config):
    settings = parse_object_uri(uri)
    assert (settings.bucket, settings.prefix) == ("data", "a/b")
    assert settings.config.items() >= expected_config.items()
    create_client(settings)  # This validates the configuration, and sends no request.


@pytest.mark.parametrize(
    ("uri", "expected_message"),
    [
        ("hdfs://127.0.0.1/run", 'scheme "hdfs" is not supported'),
        ("s3:///run", "no bucket"),
        ("s3://key:hidden/hidden@bucket/run", "percent-encode"),
        ("s3://bucket/run?token=hidden", 'unknown option "token"'),
        ("s3://bucket/run?allow_bucket_creation=yes", "must be true or false"),
        ("s3://bucket/run?endpoint_override=127.0.0.1&scheme=ftp", "http or https"),
    ],
)
def test_invalid_uri_is_refused(uri, expected_message):
    with pytest.raises(postprob.StorageError, match=expected_message) as error_info:
        open_storage(uri)
    assert "hidden" not in str(error_info.value)
