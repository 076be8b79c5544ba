"""Bytes of files on servers: signing, retries, and errors that hold no token."""

import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from obstore.exceptions import BaseError

from cropcube_catalog.access import retries, signatures, tokens
from cropcube_catalog.access.stores import Store, advice_on_refusal, locate
from cropcube_catalog.errors import AssetError, UnavailableError
from cropcube_catalog.hrefs import is_web, unsigned, without_secrets

T = TypeVar("T")

_AT_ONCE = 10  # requests that one get_ranges call has in flight
_RENEWALS = 3
_REFUSED = (401, 403)
_MAY_WANT_SIGNATURE = (400, 401, 403, 404, 409)  # Azure hides private files behind the last two
_log = logging.getLogger(__name__)


class _Failure(NamedTuple):
    """What is safe to keep of obstore's exception, whose text quotes the signed URL."""

    status: int | None
    cause: str
    cut_off: bool
    ignores_range: bool


class _RangeIgnoredError(Exception):
    """The server answered a request for a range with the whole file."""


class _TokenRefusedError(AssetError):
    """New tokens did not help."""


@dataclass(frozen=True)
class RemoteFile:
    href: str
    catalog: str = field(repr=False)
    requester_pays: bool

    def read_spans(self, spans: Sequence[tuple[int, int]]) -> list[memoryview]:
        """The bytes of each (start, end), or fewer where the file ends."""
        groups = [spans[i : i + _AT_ONCE] for i in range(0, len(spans), _AT_ONCE)]
        try:
            others = [_pool(os.getpid()).submit(self._read_group, group) for group in groups[1:]]
            return self._read_group(groups[0]) + [part for job in others for part in job.result()]
        except _RangeIgnoredError:
            whole = memoryview(self.read())
            return [whole[start:end] for start, end in spans]

    def head(self, n: int) -> tuple[bytes, int]:
        def get(store: Store, path: str) -> tuple[bytes, int]:
            result = store.get(path, options={"range": (0, max(n, 1))})
            size = result.meta["size"]
            return bytes(result.bytes())[:n], size

        try:
            return self._request(get)
        except _RangeIgnoredError:
            whole = self.read()
            return whole[:n], len(whole)

    def read(self) -> bytes:
        return self._request(lambda store, path: bytes(store.get(path).bytes()), ranged=False)

    def _read_group(self, spans: Sequence[tuple[int, int]]) -> list[memoryview]:
        try:
            return self._request(partial(_get_spans, spans))
        except _TokenRefusedError:
            if len(spans) == 1:
                raise
        # One refusal fails the whole group, so a token may not last for all of it.
        return [part for span in spans for part in self._read_group([span])]

    def _request(self, get: Callable[[Store, str], T], ranged: bool = True) -> T:
        """obstore retries each request on 429, 5xx and timeouts. This adds what it cannot."""
        container = tokens.container_of(self.href, self.catalog)
        token = tokens.shared_token(container) if container else None
        url = signatures.known(self.href, self.catalog)
        cuts = refusals = 0
        while True:
            if token:
                url = f"{self.href.partition('?')[0]}?{token}"
            try:
                return get(*locate(url, self.requester_pays))
            except (BaseError, OSError, ValueError) as error:
                failure = _failure(error)
            # From here on no exception is being handled, so none is chained to ours.
            if failure.ignores_range and ranged:
                _warn_of_whole_files(urlsplit(unsigned(self.href)).netloc)
                raise _RangeIgnoredError
            # obstore resumes a whole file that broke off with a range, which may be ignored.
            if (failure.cut_off or failure.ignores_range) and cuts < retries.retry_limit():
                time.sleep(retries.backoff(cuts))
                cuts += 1
            elif container and failure.status in _REFUSED and refusals < _RENEWALS:
                token = (
                    tokens.own_token(container)
                    if refusals
                    else tokens.shared_token(container, token)
                )
                refusals += 1
            elif not container and failure.status in _MAY_WANT_SIGNATURE and not refusals:
                refused, url = url, signatures.looked_up(self.href, self.catalog, url)
                refusals += 1
                if url == refused:
                    raise self._error(failure)
            else:
                raise self._error(failure)

    def _error(self, failure: _Failure) -> AssetError:
        opening = f"{unsigned(self.href)} cannot be read ({failure.cause})"
        if failure.status in _REFUSED and tokens.container_of(self.href, self.catalog):
            return _TokenRefusedError(
                f"{opening}; new tokens were refused too, so try again later."
            )
        if failure.status in _REFUSED:
            fix = advice_on_refusal(self.href)
        elif failure.status in (404, 410):
            fix = "search again, or exclude its scene"
        elif failure.status == 416:
            fix = "the file is empty or truncated, so replace it or exclude its scene"
        elif not is_web(self.href) and failure.status is None:
            fix = "check the network, and the storage's account, region and endpoint"
        else:
            fix = "check the network, or try again later"
        may_pass = failure.status is None or retries.is_passing(failure.status)
        return (UnavailableError if may_pass else AssetError)(f"{opening}; {fix}.")


def _get_spans(spans: Sequence[tuple[int, int]], store: Store, path: str) -> list[memoryview]:
    starts, ends = zip(*spans, strict=True)
    return [memoryview(b) for b in store.get_ranges(path, starts=starts, ends=ends, coalesce=0)]


def _failure(error: Exception) -> _Failure:
    text = without_secrets(str(error))
    summary = " ".join(text.partition("Debug source")[0].split())
    match = re.search(r"status code: (\d{3})", summary)
    status = int(match[1]) if match else None
    ignores_range = "RangeNotSupported" in text or "NotPartial" in text
    # obstore retries a request that fails to start, but not every answer that breaks off.
    gave_up_early = "kind: Body" in text or "retries: 0," in text or "RetryError" not in text
    cut_off = status is None and "HttpError" in text and gave_up_early
    if status:
        cause = f"HTTP {status}"
    elif "Timeout" in text or "TimedOut" in text:
        cause = "it timed out"
    elif "kind: Connect" in text:
        cause = "no connection"
    else:
        cause = "the answer was cut off" if cut_off or ignores_range else summary[:200]
    return _Failure(status, cause, cut_off, ignores_range)


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(16, thread_name_prefix="cropcube-ranges")


@cache
def _warn_of_whole_files(host: str) -> None:
    _log.warning("%s ignores byte ranges, so every read downloads a whole file", host)
