"""Planetary Computer's short-lived tokens, one per storage container and process."""

import os
import re
import threading
import time
from datetime import UTC, datetime
from typing import NamedTuple

from cropcube_catalog.errors import AssetError, CatalogError
from cropcube_catalog.providers import PLANETARY_COMPUTER, provider_of

_SERVICE = "https://planetarycomputer.microsoft.com/api/sas/v1/token"
_BLOB = re.compile(r"https://([a-z0-9]+)\.blob\.core\.windows\.net/([^/?]+)/")
# Known accounts are signed whatever the catalog, so that saved search results work too.
_ACCOUNTS = ("landsateuwest", "modiseuwest", "landcoverdata", "sentinel2l2a01", "hls2euwest")
_MARGIN = 60  # seconds of life at which a token is renewed


class _Token(NamedTuple):
    query: str
    renew_at: float


_tokens: dict[str, _Token] = {}
_lock = threading.Lock()


def container_of(href: str, catalog: str) -> str | None:
    """``account/container`` if Planetary Computer signs this href.

    It comes from the href: the container that a collection declares can be the wrong one.
    """
    match = _BLOB.match(href)
    if match and (match[1] in _ACCOUNTS or provider_of(catalog) is PLANETARY_COMPUTER):
        return f"{match[1]}/{match[2]}"
    return None


def shared_token(container: str, refused: str | None = None) -> str:
    """A token as a URL query. Threads that were all refused one token share its replacement."""
    url = _service_url(container)
    with _lock:
        token = _tokens.get(url)
        if token is None or token.query == refused or time.time() >= token.renew_at:
            token = _tokens[url] = _request(url)
        return token.query


def own_token(container: str) -> str:
    """A token that no other thread has used."""
    return _request(_service_url(container)).query


def _service_url(container: str) -> str:
    return f"{os.environ.get('PC_SDK_SAS_URL', _SERVICE).rstrip('/')}/{container}"


def _request(url: str) -> _Token:
    from cropcube_catalog.access.web import fetch_json

    key = os.environ.get("PC_SDK_SUBSCRIPTION_KEY")
    try:
        answer = fetch_json(url, headers={"Ocp-Apim-Subscription-Key": key} if key else None)
    except CatalogError as error:
        raise AssetError(f"Planetary Computer gave no token: {error}") from None
    try:
        expiry = datetime.fromisoformat(answer["msft:expiry"])
        query = str(answer["token"]).lstrip("?")
    except (KeyError, TypeError, ValueError):
        raise AssetError(f"{url} did not answer with a token; check PC_SDK_SAS_URL.") from None
    now = time.time()
    life = expiry.replace(tzinfo=expiry.tzinfo or UTC).timestamp() - now
    # By a fast clock every token looks expired. A refusal renews it anyway, so use it a while.
    return _Token(query, now + (max(life - _MARGIN, life / 2) if life > 0 else _MARGIN))
