"""Storage in an object store such as S3, through obstore."""

import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from postprob.log.storage.base import TEMPORARY_SUFFIX, AppendOnlyFile, Storage
from postprob.log.storage.object_client import RETRY_TIMEOUT, create_client, parse_object_uri
from postprob.schema.errors import StorageError, redact_credentials
from postprob.schema.threads import ThreadExecutor

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_MAX_ATTEMPT_COUNT = 6
_INITIAL_BACKOFF_SECONDS = 0.05
_UPLOAD_CONCURRENCY = 4
_PROBE_CONCURRENCY = 8
_MAX_PROBE_DURATION = timedelta(minutes=10)


class ObjectStorage(Storage):
    """The objects under a prefix. The store publishes an object only once all of it is durable."""

    supports_append = False
    supports_locking = False

    def __init__(self, uri: str) -> None:
        self.name = redact_credentials(uri)
        self._uri = uri
        self._has_passed_probe = False
        try:
            self._settings = parse_object_uri(uri)
        except (ValueError, OSError) as error:
            raise StorageError(f"cannot open {self.name}: {_describe_error(error)}", "Check the URI.") from None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_client"}

    @cached_property
    def _client(self) -> "ObjectStore":
        return create_client(self._settings)

    def _list_directory(self, directory: str) -> list[str]:
        key = self._build_key(directory)
        with self._translate_errors("read", directory):
            try:
                listing = self._client.list_with_delimiter(key or None)
            except Exception as error:
                if self._can_create_missing_bucket(error):
                    return []
                raise
        paths = {*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])}
        return [path.rpartition("/")[2] for path in paths - {key}]  # Some tools store a marker for each directory.

    def remove_temporary_files(self) -> None:
        """Remove what interrupted probes left. A recent key may be in use, and its removal would fail that probe."""
        for name in self.list_names(include_hidden=True):
            if name.endswith(TEMPORARY_SUFFIX):
                with self._translate_errors("remove", name), suppress(FileNotFoundError):
                    modification_time = self._client.head(self._build_key(name))["last_modified"]
                    if datetime.now(UTC) - modification_time > _MAX_PROBE_DURATION:
                        self.remove_file(name)

    def read_file(self, name: str) -> pa.Buffer | None:
        with self._translate_errors("read", name), suppress(FileNotFoundError):
            return pa.py_buffer(self._client.get(self._build_key(name)).bytes())
        return None

    def read_range(self, name: str, offset: int, size: int) -> bytes | None:
        from obstore.exceptions import GenericError

        if size == 0:
            return b"" if self.has_file(name) else None
        key = self._build_key(name)
        with self._translate_errors("read", name), suppress(FileNotFoundError):
            try:
                return bytes(self._client.get_range(key, start=offset, length=size))
            except GenericError as error:
                # HTTP has no empty range, so the server rejects one that starts at or after the end.
                if _is_connection_error(error) or offset < self._client.head(key)["size"]:
                    raise
                return b""
        return None

    def has_file(self, name: str) -> bool:
        with self._translate_errors("read", name), suppress(FileNotFoundError):
            self._client.head(self._build_key(name))
            return True
        return False

    def create_file(self, name: str, data: bytes) -> bool:
        """Create the object by a conditional put. An existing object equal to `data` counts as created by this call."""
        with self._translate_errors("write", name):
            if not self._has_passed_probe:
                self._probe_conditional_puts()
                self._has_passed_probe = True
            return self._put_if_absent(name, data)

    def write_file(self, name: str, data: bytes | pa.Buffer) -> None:
        content = memoryview(data).cast("B")
        with self._translate_errors("write", name):
            self._put_object(name, content, max_concurrency=_UPLOAD_CONCURRENCY)

    def remove_file(self, name: str) -> None:
        with self._translate_errors("remove", name), suppress(FileNotFoundError):
            _retry_interrupted_request(lambda: self._client.delete(self._build_key(name)))

    def sync_directory(self, directory: str) -> None:
        """Do nothing, because every visible object is already durable."""

    def open_appender(self, name: str) -> AppendOnlyFile:
        raise NotImplementedError(f"cannot append to {self.name}/{name}: objects are immutable")

    def lock_for_writing(self) -> AbstractContextManager[None]:
        """Lock nothing. Writers can exclude one another only through `create_file`."""
        return nullcontext()

    def _build_key(self, name: str) -> str:
        return f"{self._settings.prefix}/{name}".strip("/")

    def _put_object(self, name: str, data: bytes | memoryview, **options: Any) -> None:
        def send_request() -> None:
            self._client.put(self._build_key(name), data, **options)

        try:
            _retry_interrupted_request(send_request)
        except Exception as error:
            if not self._can_create_missing_bucket(error):
                raise
            from pyarrow import fs  # obstore has no operations on buckets.

            fs.FileSystem.from_uri(self._uri)[0].create_dir(self._settings.bucket)
            _retry_interrupted_request(send_request)

    def _can_create_missing_bucket(self, error: Exception) -> bool:
        return self._settings.allow_bucket_creation and "NoSuchBucket" in str(error)

    def _put_if_absent(self, name: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        for attempt_index in range(_MAX_ATTEMPT_COUNT):
            with suppress(AlreadyExistsError):
                self._put_object(name, data, mode="create")
                return True
            # A put that is retried after its response was lost conflicts with itself.
            if (stored_data := self.read_file(name)) is not None:
                return bool(stored_data.to_pybytes() == data)
            # S3 also reports a conflict with a put that is still in progress, and that may yet fail.
            time.sleep(_INITIAL_BACKOFF_SECONDS * 2**attempt_index)
        raise OSError("the store reports that the object exists, but does not return it")

    def _probe_conditional_puts(self) -> None:
        """Raise `StorageError` unless exactly one put to a new key succeeds, both in sequence and concurrently."""
        remedy = "Two writers could overwrite each other's events. Use a store that implements If-None-Match on PUT."
        with self._reserve_probe_name() as name:
            if [self._put_if_absent(name, data) for data in (b"first", b"second")] != [True, False]:
                problem = "the store ignores the condition of a conditional put"
                raise StorageError(f"cannot write {self.name}: {problem}", remedy)
        with self._reserve_probe_name() as name:
            if (success_count := self._count_successful_concurrent_puts(name)) != 1:
                problem = f"{success_count} of {_PROBE_CONCURRENCY} concurrent conditional puts to one key succeeded"
                raise StorageError(f"cannot write {self.name}: {problem}, expected 1", remedy)

    @contextmanager
    def _reserve_probe_name(self) -> Iterator[str]:
        """Yield an unused name, and then remove its object, unless a request failed and this one would too."""
        name = f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
        is_store_reachable = True
        try:
            yield name
        except Exception as error:
            is_store_reachable = not _is_connection_error(error)
            raise
        finally:
            if is_store_reachable:
                with suppress(StorageError):  # A writer need not have the permission to delete.
                    self.remove_file(name)

    def _count_successful_concurrent_puts(self, name: str) -> int:
        with ThreadExecutor(_PROBE_CONCURRENCY, "postprob-probe") as executor:
            futures = [executor.submit(self._put_if_absent, name, b"%d" % index) for index in range(_PROBE_CONCURRENCY)]
        return sum(future.result() for future in futures)

    @contextmanager
    def _translate_errors(self, operation: str, name: str) -> Iterator[None]:
        """Raise `StorageError` for the errors of obstore, botocore and pyarrow, which have no common base class."""
        try:
            yield
        except (StorageError, MemoryError):
            raise
        except Exception as error:
            problem = f"cannot {operation} {f'{self.name}/{name}'.rstrip('/')}: {_describe_error(error)}"
            remedy = "Check the URI, the credentials and the network. The log is intact; --resume continues from it."
            raise StorageError(problem, remedy) from None  # The cause may quote credentials.


def _retry_interrupted_request(send_request: Callable[[], None]) -> None:
    """Repeat a request whose connection broke or timed out, which obstore does only if it knows it to be idempotent."""
    deadline = time.monotonic() + RETRY_TIMEOUT.total_seconds()
    for _ in range(_MAX_ATTEMPT_COUNT - 1):
        try:
            return send_request()
        except Exception as error:
            if not re.search(r"kind: (Interrupted|Timeout)\b", str(error)) or time.monotonic() > deadline:
                raise
    return send_request()


def _is_connection_error(error: Exception) -> bool:
    return "HTTP error" in str(error)


def _describe_error(error: Exception) -> str:
    """Return the cause in one line. The rest of a server's response may quote the access key and the session token."""
    text = str(error)
    if match := re.search(r"<Code>(\w+)</Code>\s*<Message>([^<\n]*)", text):
        return f"{match[2].rstrip('.')} ({match[1]})"
    summary = redact_credentials(re.split(r"[<\n]", text)[0]).rstrip(": ")
    root_cause = re.search(r'message: "(.*)"|(TimedOut|InvalidCertificate)', text)
    return f"{summary} ({root_cause[1] or root_cause[2]})" if root_cause else summary
