"""The obstore client for a URL, made once per process."""

import os
import threading
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from obstore.store import AzureStore, GCSStore, HTTPStore, S3Store

from cropcube_catalog.access import retries
from cropcube_catalog.errors import AssetError
from cropcube_catalog.hrefs import is_web, mirrored, unsigned

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

Store = HTTPStore | S3Store | GCSStore | AzureStore

_BUCKET_REGIONS = {"usgs-landsat": "us-west-2", "sentinel-cogs": "us-west-2"}
_CREDENTIALS = {
    "s3": (
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ),
    "gs": (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_SERVICE_ACCOUNT",
        "GOOGLE_SERVICE_ACCOUNT_PATH",
        "GOOGLE_SERVICE_ACCOUNT_KEY",
    ),
    "az": (
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_ACCESS_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_TOKEN",
        "AZURE_CLIENT_SECRET",
        "AZURE_FEDERATED_TOKEN_FILE",
    ),
}
_GCLOUD_LOGIN = "~/.config/gcloud/application_default_credentials.json"
_lock = threading.Lock()  # or every thread would make a client of its own at the start


def locate(url: str, requester_pays: bool) -> tuple[Store, str]:
    """The store that serves a URL, with any signature it has, and the path in that store."""
    token = os.environ.get("EARTHDATA_TOKEN") if _is_earthdata(url) else None
    url = mirrored(url)
    if is_web(url):
        parts = urlsplit(url)
        origin = parts._replace(path="", fragment="").geturl()
        with _lock:
            return _web_store(origin, token, os.getpid()), unquote(parts.path).lstrip("/")
    scheme, _, rest = url.partition("://")
    if scheme not in _CREDENTIALS:
        raise AssetError(
            f"{url.partition('?')[0]} cannot be read; use a path, or a URL that starts with "
            "http://, https://, s3://, gs:// or az://."
        )
    bucket, _, path = rest.partition("/")
    with _lock:
        return _bucket_store(scheme, bucket, requester_pays, os.getpid()), path


def advice_on_refusal(url: str) -> str:
    """What to do when a URL answers 401 or 403."""
    scheme = url.partition("://")[0]
    if _is_earthdata(url):
        return "set EARTHDATA_TOKEN to a current Earthdata Login token"
    if scheme not in _CREDENTIALS:
        return "check your access to it, and that its signature in the catalog is current"
    if _has_credentials(scheme):
        paying = ", and whether it needs requester_pays = true" if scheme == "s3" else ""
        return f"check that your credentials may read it{paying}"
    return (
        f"give credentials in {_CREDENTIALS[scheme][0]} and its companions, or set "
        "CROPCUBE_MACHINE_IDENTITY=1 to use the cloud machine's own"
    )


def _is_earthdata(url: str) -> bool:
    host = urlsplit(unsigned(url)).hostname or ""
    return url.startswith("https://") and host.endswith(".earthdatacloud.nasa.gov")


def _has_credentials(scheme: str) -> bool:
    # Without any, obstore would ask the cloud metadata address, and hang where there is none.
    return (
        os.environ.get("CROPCUBE_MACHINE_IDENTITY") == "1"
        or any(os.environ.get(name) for name in _CREDENTIALS[scheme])
        or (scheme == "gs" and Path(_GCLOUD_LOGIN).expanduser().is_file())
    )


def _client() -> "ClientConfig":
    return {
        "allow_http": True,
        "connect_timeout": timedelta(seconds=retries.CONNECT_TIMEOUT),
        "read_timeout": timedelta(seconds=retries.read_timeout()),
        "timeout": timedelta(hours=1),  # silence is what ends a request, not a slow line
        "user_agent": "cropcube",
    }


def _retry() -> "RetryConfig":
    return {
        "max_retries": retries.retry_limit(),
        "retry_timeout": timedelta(minutes=5),
        "backoff": {
            "init_backoff": timedelta(seconds=retries.FIRST_WAIT),
            "max_backoff": timedelta(seconds=retries.LONGEST_WAIT),
            "base": 3,  # each wait is drawn between the first and this many times the last
        },
    }


# The process id is in both cache keys because connections do not survive a fork.
@lru_cache(maxsize=64)
def _web_store(origin: str, bearer: str | None, pid: int) -> HTTPStore:
    client = _client()
    if bearer:
        client["default_headers"] = {"Authorization": f"Bearer {bearer}"}
    return HTTPStore(origin, client_options=client, retry_config=_retry())


@lru_cache(maxsize=64)
def _bucket_store(scheme: str, bucket: str, requester_pays: bool, pid: int) -> Store:
    anonymous = not _has_credentials(scheme)
    client, retry = _client(), _retry()
    if scheme == "gs":
        return GCSStore(bucket, skip_signature=anonymous, client_options=client, retry_config=retry)
    if scheme == "az":
        return AzureStore(
            bucket, skip_signature=anonymous, client_options=client, retry_config=retry
        )
    region = _BUCKET_REGIONS.get(bucket)
    return S3Store(
        bucket,
        config={"region": region} if region else None,
        skip_signature=anonymous,
        request_payer=requester_pays,
        client_options=client,
        retry_config=retry,
    )
