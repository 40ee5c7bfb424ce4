"""Delta, Iceberg and Hudi tables. Their directories also hold deleted rows, which only their metadata reveals."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa

from postprob.schema.errors import InputError, redact_credentials
from postprob.sources.partitions import PartitionValue

_ICEBERG_METADATA_REGEX = re.compile(r"v?\d.*\.metadata\.json(\.gz)?")
_SUPPORTED_DELTA_FEATURES = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"}
"""The reader features that do not change the meaning of a data file."""
_DELTA_FEATURE_DESCRIPTIONS = {"deletionVectors": "deletion vectors", "columnMapping": "column mapping"}
_EXPORT_REMEDY = (
    "Export its current rows to Parquet, or read it with its own library and pass the Arrow table in Python."
)


def is_delta_table(directory: str, is_directory: Callable[[str], bool], list_files: Callable[[str], list[str]]) -> bool:
    """Return whether `directory` is the root of a Delta table. Raise `InputError` for an Iceberg or a Hudi table."""
    root = PurePosixPath(directory)
    if is_directory(str(root / "_delta_log")):
        return True
    if is_directory(str(root / ".hoodie")):
        raise InputError(f"{directory} is a Hudi table, which cannot be read", _EXPORT_REMEDY)
    metadata_paths = list_files(str(root / "metadata")) if is_directory(str(root / "metadata")) else []
    if any(_ICEBERG_METADATA_REGEX.fullmatch(PurePosixPath(path).name) for path in metadata_paths):
        raise InputError(f"{directory} is an Iceberg table, which cannot be read", _EXPORT_REMEDY)
    return False


def list_delta_files(root: str, uri: str | None) -> dict[str, tuple[PartitionValue, ...]]:
    """Return the partition values of each file of the current version, by path, oldest first.

    `uri` is the URI that the user gave, with its options, or None for a local table.
    """
    try:
        import deltalake
    except ImportError:
        problem = f"{root} is a Delta table, and reading it requires the deltalake package"
        raise InputError(problem, "Install it with: pip install 'postprob[delta]'") from None
    try:
        if uri is None or uri.startswith("file:"):
            table = deltalake.DeltaTable(root)
        else:
            table = deltalake.DeltaTable(f"{urlsplit(uri).scheme}://{root}", storage_options=_convert_uri_options(uri))
        _reject_unsupported_features(root, table)
        column_names = [field.name for field in table.schema().fields]
        actions = pa.table(table.get_add_actions())
    except InputError:
        raise
    except Exception as error:  # The exceptions of deltalake have no common base class.
        reason = redact_credentials(str(error)).strip().partition("\n")[0]
        raise InputError(f"the Delta table {root} cannot be read: {reason}", _EXPORT_REMEDY) from None
    if not actions.num_rows:
        return {}
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    partitions = actions["partition"].to_pylist() if "partition" in actions.column_names else [{}] * actions.num_rows
    # A column that was added to the table after a file was written is null in that file.
    return {
        str(PurePosixPath(root, unquote(path))): tuple(
            PartitionValue(name, (partition or {}).get(name)) for name in column_names
        )
        for path, partition in zip(actions["path"].to_pylist(), partitions, strict=True)
    }


def _reject_unsupported_features(root: str, table: Any) -> None:
    features = set(table.protocol().reader_features or ()) - _SUPPORTED_DELTA_FEATURES - {"columnMapping"}
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        descriptions = " and ".join(sorted(_DELTA_FEATURE_DESCRIPTIONS.get(feature, feature) for feature in features))
        raise InputError(f"the Delta table {root} uses {descriptions}, which cannot be read", _EXPORT_REMEDY)


def _convert_uri_options(uri: str) -> dict[str, str]:
    """Translate the options of a `pyarrow.fs` S3 URI to those of deltalake, so that both reach the same server."""
    parts = urlsplit(uri)
    query = dict(parse_qsl(parts.query))
    options = {"aws_region": query["region"]} if "region" in query else {}
    if endpoint := query.get("endpoint_override"):
        url = endpoint if "://" in endpoint else f"{query.get('scheme', 'https')}://{endpoint}"
        options |= {"aws_endpoint_url": url, "allow_http": str(url.startswith("http:")).lower()}
    if parts.username and parts.password:
        options |= {"aws_access_key_id": unquote(parts.username), "aws_secret_access_key": unquote(parts.password)}
    return options
