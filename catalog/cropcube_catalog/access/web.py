"""JSON over HTTP: catalogs, search pages and tokens.

These go through requests, because obstore needs a Content-Length, which APIs often leave out.
"""

import json
import logging
import os
import threading
import time
from collections.abc import Mapping

import requests

from cropcube_catalog.access import retries
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import mirrored, unsigned, without_secrets
from cropcube_catalog.scenes import Json

_LONGEST_RETRY_AFTER = 120  # seconds
_log = logging.getLogger(__name__)
_local = threading.local()


class _Redact(logging.Filter):
    """urllib3 logs every URL at DEBUG, query and all."""

    def filter(self, record: logging.LogRecord) -> bool:
        if getattr(_local, "busy", False):
            record.msg, record.args = without_secrets(record.getMessage()), ()
        return True


logging.getLogger("urllib3.connectionpool").addFilter(_Redact())


def fetch_json(
    url: str,
    method: str = "GET",
    parameters: Json | None = None,
    headers: Mapping[str, str] | None = None,
) -> Json:
    """The JSON object at a URL. Retries 429, 5xx, timeouts and cut-off bodies, with backoff.

    ``parameters`` are the query of a GET and the body of anything else. Raises CatalogError.
    """
    limit, shown = retries.retry_limit(), unsigned(url)
    for attempt in range(limit + 1):
        wait = retries.backoff(attempt)
        response = _send(url, method, parameters, headers)
        if isinstance(response, str):
            cause = response
        elif response.ok:
            if (document := _parsed(response.content)) is not None:
                return document
            if response.content.lstrip()[:1] not in (b"{", b""):
                raise CatalogError(f"{shown} did not answer with a JSON object; check the URL.")
            cause = "the answer was cut off"
        elif retries.is_passing(response.status_code):
            cause = f"HTTP {response.status_code}"
            if (asked := response.headers.get("Retry-After", "")).isdecimal():
                wait = max(wait, min(int(asked), _LONGEST_RETRY_AFTER))
        else:
            raise CatalogError(
                f"{shown} answered HTTP {response.status_code}{_reason(response.content)}; "
                "check the URL and your access to it."
            )
        if attempt < limit:
            _log.debug("%s: %s; trying again in %.1f s", shown, cause, wait)
            time.sleep(wait)
    raise CatalogError(
        f"{shown} failed {limit + 1} times ({cause}); check the network, or try again later."
    )


def _send(
    url: str, method: str, parameters: Json | None, headers: Mapping[str, str] | None
) -> requests.Response | str:
    """The response, or why there is none: requests' own exceptions quote the signed URL."""
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.session = os.getpid(), requests.Session()
    session: requests.Session = _local.session
    _local.busy = True
    try:
        return session.request(
            method,
            mirrored(url),
            params=parameters if method == "GET" else None,
            json=None if method == "GET" else parameters,
            headers=dict(headers or {}),
            timeout=(retries.CONNECT_TIMEOUT, retries.read_timeout()),
        )
    except requests.Timeout:
        return "it timed out"
    except requests.exceptions.SSLError:
        return "the TLS handshake failed"
    except requests.exceptions.ChunkedEncodingError:
        return "the answer was cut off"
    except requests.RequestException:
        return "no connection"
    finally:
        _local.busy = False


def _parsed(content: bytes) -> Json | None:
    try:
        document = json.loads(content)
    except ValueError:
        return None
    return document if isinstance(document, dict) else None


def _reason(content: bytes) -> str:
    body = _parsed(content) or {}
    reason = body.get("description") or body.get("detail") or body.get("message")
    return f" ({' '.join(without_secrets(str(reason)).split())[:200]})" if reason else ""
