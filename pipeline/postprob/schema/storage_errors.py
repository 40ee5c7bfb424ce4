"""Translate a storage failure into an error that users can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from postprob.schema.errors import StorageError, redact_credentials


@contextmanager
def translate_storage_errors(operation: str, path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or redact_credentials(str(error))
        remedy = "Check the path, the permissions and the free space. The log is intact; --resume continues from it."
        raise StorageError(f"cannot {operation} {path}: {reason}", remedy) from error
