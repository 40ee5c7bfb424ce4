"""Configure an obstore client from a URI in the syntax of `pyarrow.fs`, which reads the inputs at the same URIs."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

if TYPE_CHECKING:
    from obstore.store import ObjectStore

RETRY_TIMEOUT = timedelta(seconds=30)
"""No request is repeated later than this after its first attempt."""

_RETRY_CONFIG = {"max_retries": 6, "retry_timeout": RETRY_TIMEOUT}
# `timeout` bounds a whole transfer, which may be large. The other two detect an endpoint that does not respond.
_TIMEOUTS = {"connect_timeout": "5s", "read_timeout": "20s", "timeout": "1h"}
# botocore renews temporary credentials when 10 minutes of them remain, so obstore must not cache them for longer.
_CREDENTIAL_TTL = timedelta(minutes=10)

_ENDPOINT_OPTIONS = "scheme", "endpoint_override"
_S3_OPTIONS = "region", "allow_bucket_creation", "tls_ca_file_path", "tls_ca_dir_path", "tls_verify_certificates"
_IGNORED_S3_OPTIONS = "allow_bucket_deletion", "allow_delayed_open", "smart_defaults"
_IGNORED_GCS_OPTIONS = "location", "project_id", "retry_limit_seconds"
_IGNORED_AZURE_OPTIONS = "dfs_storage_authority", "background_writes"


@dataclass
class ClientSettings:
    """The picklable arguments of a client. Credentials that are not in the URI are looked up by each process."""

    store_class_name: str
    bucket: str
    prefix: str
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    client_options: dict[str, Any] = field(default_factory=dict)
    access_key: tuple[str, str] | None = field(default=None, repr=False)
    allow_bucket_creation: bool = False


def parse_object_uri(uri: str) -> ClientSettings:
    """Return the settings for `uri`, or raise a `ValueError` whose message contains no credentials."""
    parts = urlsplit(uri)
    if parts.scheme not in _PARSER_BY_SCHEME:
        raise ValueError(f'the scheme "{parts.scheme}" is not supported; use s3, gs, abfs or a local path')
    user_info, _, host = parts.netloc.rpartition("@")
    if not host:
        raise ValueError("the URI has no bucket")
    if ":" in host and not parts.scheme.startswith("abfs"):
        raise ValueError('the bucket name is invalid; percent-encode any "/", "?" or "#" in the secret key')
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    return _PARSER_BY_SCHEME[parts.scheme](user_info, host, unquote(parts.path).strip("/"), options)


def create_client(settings: ClientSettings) -> "ObjectStore":
    from obstore import store

    credential_arguments = _find_s3_credentials(settings) if settings.store_class_name == "S3Store" else {}
    client: ObjectStore = getattr(store, settings.store_class_name)(
        settings.bucket,
        config=settings.config,
        client_options=_TIMEOUTS | settings.client_options,
        retry_config=_RETRY_CONFIG,
        **credential_arguments,
    )
    return client


def _find_s3_credentials(settings: ClientSettings) -> dict[str, Any]:
    """Return the arguments of `S3Store` that select the URI's credentials, or else those of AWS's default chain."""
    if settings.access_key:
        # Given as configuration, the key would be combined with an unrelated AWS_SESSION_TOKEN.
        key_id, secret_key = settings.access_key
        credential = {"access_key_id": key_id, "secret_access_key": secret_key, "token": None, "expires_at": None}
        return {"credential_provider": lambda: credential}
    if os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"):
        return {}  # obstore reads these itself, which saves the import of boto3.

    import boto3  # type: ignore[import-untyped]
    from obstore.auth.boto3 import Boto3CredentialProvider

    session = boto3.Session()
    if session.get_credentials() is None:
        return {"skip_signature": True}  # A public bucket needs no credentials.
    return {"credential_provider": Boto3CredentialProvider(session, ttl=_CREDENTIAL_TTL)}


def _parse_s3_uri(user_info: str, bucket: str, prefix: str, options: dict[str, str]) -> ClientSettings:
    _check_option_names(options, (*_ENDPOINT_OPTIONS, *_S3_OPTIONS, *_IGNORED_S3_OPTIONS))
    # Not every S3 server implements bulk deletion.
    settings = ClientSettings("S3Store", bucket, prefix, {"conditional_put": "etag", "disable_bulk_delete": True})
    settings.allow_bucket_creation = _parse_boolean(options, "allow_bucket_creation", default=False)
    if user_info:
        key_id, _, secret_key = user_info.partition(":")
        settings.access_key = unquote(key_id), unquote(secret_key)

    endpoint = options.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    if endpoint:
        # obstore prefers the second key, which it also reads from the environment, to the first.
        for key in ("endpoint", "aws_endpoint_url_s3"):
            _set_endpoint(settings, key, endpoint, options.get("scheme", "https"))
    if region := options.get("region") or (None if endpoint else _discover_s3_region(bucket)):
        settings.config["region"] = region

    if not _parse_boolean(options, "tls_verify_certificates", default=True):
        settings.client_options["allow_invalid_certificates"] = True
    certificate_paths = [Path(options["tls_ca_file_path"])] if options.get("tls_ca_file_path") else []
    if directory := options.get("tls_ca_dir_path"):
        certificate_paths += sorted(path for path in Path(directory).iterdir() if path.is_file())
    if certificate_paths:
        settings.client_options["root_certificate"] = b"\n".join(path.read_bytes() for path in certificate_paths)
    return settings


def _discover_s3_region(bucket: str) -> str:
    """Ask AWS for the bucket's region, which need not be the default region of the environment."""
    from pyarrow import fs

    try:
        return str(fs.resolve_s3_region(bucket))
    except OSError:
        if default_region := os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"):
            return default_region
        raise


def _parse_gcs_uri(user_info: str, bucket: str, prefix: str, options: dict[str, str]) -> ClientSettings:
    _check_option_names(options, (*_ENDPOINT_OPTIONS, *_IGNORED_GCS_OPTIONS))
    if user_info not in ("", "anonymous"):
        raise ValueError('a gs:// URI takes no password, and no user other than "anonymous"')
    settings = ClientSettings("GCSStore", bucket, prefix, {"skip_signature": True} if user_info else {})
    if endpoint := options.get("endpoint_override"):
        _set_endpoint(settings, "base_url", endpoint, options.get("scheme", "https"))
    return settings


def _parse_azure_uri(user_info: str, host: str, path: str, options: dict[str, str]) -> ClientSettings:
    """Parse `container@account.dfs.core.windows.net/prefix` or `[account@][host/]container/prefix`."""
    account, authority = user_info, ""
    if host.endswith(".dfs.core.windows.net"):
        account, path = host.partition(".")[0], f"{user_info}/{path}"
    elif host.endswith(".blob.core.windows.net"):
        account = host.partition(".")[0]
    elif "." in host or ":" in host:
        authority = host
    else:
        path = f"{host}/{path}"
    if ":" in user_info:
        raise ValueError("an abfs:// URI takes no password; set AZURE_STORAGE_ACCOUNT_KEY")
    container, _, prefix = path.strip("/").partition("/")
    settings = ClientSettings("AzureStore", container, prefix, {"account_name": account} if account else {})

    scheme = "https" if _parse_boolean(options, "enable_tls", default=True) else "http"
    if authority := options.pop("blob_storage_authority", authority):
        endpoint = f"{account}{authority}" if authority.startswith(".") else f"{authority}/{account}"
        _set_endpoint(settings, "endpoint", endpoint, scheme)
    credential_kind = options.pop("credential_kind", None)
    if flag := {"anonymous": "skip_signature", "cli": "use_azure_cli"}.get(credential_kind or ""):
        settings.config[flag] = True
    settings.config |= {key: options.pop(key) for key in ("tenant_id", "client_id", "client_secret") if key in options}
    sas_token = {key: value for key, value in options.items() if key not in ("enable_tls", *_IGNORED_AZURE_OPTIONS)}
    if "sig" in sas_token:
        settings.config["sas_key"] = urlencode(sas_token)
    else:
        _check_option_names(sas_token, ())
    return settings


def _set_endpoint(settings: ClientSettings, config_key: str, endpoint: str, default_scheme: str) -> None:
    url = endpoint if "://" in endpoint else f"{default_scheme}://{endpoint}"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError("the endpoint must be HOST[:PORT], with the scheme http or https")
    settings.config[config_key] = url.rstrip("/")
    settings.client_options["allow_http"] = parts.scheme == "http"


def _check_option_names(options: dict[str, str], known_names: Collection[str]) -> None:
    for name in options:
        if name not in known_names:
            raise ValueError(f'the URI has the unknown option "{name}"')


def _parse_boolean(options: dict[str, str], name: str, default: bool) -> bool:
    value = options.get(name, str(default)).lower()
    if value not in ("true", "1", "false", "0"):
        raise ValueError(f'the option "{name}" must be true or false')
    return value in ("true", "1")


_PARSER_BY_SCHEME: dict[str, Callable[[str, str, str, dict[str, str]], ClientSettings]] = {
    "s3": _parse_s3_uri,
    "gs": _parse_gcs_uri,
    "gcs": _parse_gcs_uri,
    "abfs": _parse_azure_uri,
    "abfss": _parse_azure_uri,
}
