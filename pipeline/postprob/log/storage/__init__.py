"""Storage for a run's files: a local directory, or a prefix in an object store."""

import os

from postprob.log.storage.base import AppendOnlyFile, Storage
from postprob.log.storage.local import Appender, LocalStorage
from postprob.log.storage.object_store import ObjectStorage
from postprob.schema.errors import redact_credentials
from postprob.schema.storage_errors import translate_storage_errors

__all__ = ["AppendOnlyFile", "Appender", "LocalStorage", "Location", "ObjectStorage", "Storage", "open_storage"]

Location = str | os.PathLike[str] | Storage
"""A local path, a URI such as `s3://bucket/prefix`, or a storage that is already open."""


def open_storage(location: Location) -> Storage:
    """Return the storage for `location`. The directory or prefix need not exist yet."""
    if isinstance(location, Storage):
        return location
    path_or_uri = os.fspath(location).removeprefix("file://")
    with translate_storage_errors("open", redact_credentials(path_or_uri)):
        return ObjectStorage(path_or_uri) if "://" in path_or_uri else LocalStorage(path_or_uri)
