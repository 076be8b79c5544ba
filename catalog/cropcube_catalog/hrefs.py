"""Paths and URLs: resolving them, and keeping credentials out of them."""

import os
import re
from urllib.parse import unquote, urljoin, urlsplit, urlunsplit

from cropcube_catalog.errors import CatalogError

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_SECRET = re.compile(
    r"sig|jwt|[\w-]*(?:signature|token|credential|secret|password|auth|api_?key|[-_]key)",
    re.IGNORECASE,
)
# What accompanies a signature at Azure, S3, Google and CloudFront, and changes with each one.
_COMPANION = re.compile(
    r"s(?:[teprvis]|ip|pr|rt|dd|es|cid|[aku]oid|ktid|k[tesv])|rsc[cdelt]"
    r"|x-(?:amz|goog)-.*|expires|policy|key-pair-id|\w*access(?:key)?id",
    re.IGNORECASE,
)


def is_url(href: str) -> bool:
    return bool(_URL.match(href))


def is_web(href: str) -> bool:
    return href[:8].lower().startswith(("http://", "https://"))


def unsigned(href: str) -> str:
    """The href without its password, signature or key. Other parameters may name the file."""
    if not is_web(href) or ("?" not in href and "@" not in href):
        return href
    parts = urlsplit(href)
    query, _ = split_query(parts.query)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))


def split_query(query: str) -> tuple[str, str]:
    """A URL's query as its ordinary parameters and its credentials."""
    pairs = [(pair.partition("=")[0], pair) for pair in query.split("&")]
    # A bare `key` is a credential unless it names the file.
    keys = [pair for _, pair in pairs if re.fullmatch(r"key=[^./]*", unquote(pair), re.IGNORECASE)]
    if not keys and not any(_SECRET.fullmatch(name) for name, _ in pairs):
        return query, ""
    secret = [
        pair
        for name, pair in pairs
        if pair in keys or _SECRET.fullmatch(name) or _COMPANION.fullmatch(name)
    ]
    return "&".join(pair for _, pair in pairs if pair not in secret), "&".join(secret)


def without_secrets(text: str) -> str:
    """Another program's message with the query and password of every URL in it removed."""
    return re.sub(r"\?[^\s\"'<>)]+|(?<=://)[^\s/@]+@|\bsig=[^\s&\"']+", "", text)


def plain(href: str) -> str:
    """A ``file://`` URL as a path, and anything else as it is."""
    return unquote(urlsplit(href).path) if href.startswith("file://") else href


def resolve(href: str, base: str) -> str:
    """An href as an absolute path or URL, given the path or URL of the document it stands in."""
    if is_url(href):
        return plain(href)
    if is_web(base):
        return urljoin(base, href)
    if is_url(base):
        # urljoin leaves schemes that it does not know, such as s3, unresolved.
        scheme, _, rest = base.partition("://")
        return scheme + urljoin(f"http://{rest}", href).removeprefix("http")
    path = os.path.normpath(os.path.join(os.path.dirname(base), href))  # noqa: PTH118, PTH120
    # Writers disagree on whether a relative link is percent-encoded.
    return unquote(path) if "%" in href and not os.path.lexists(path) else path


def mirrored(url: str) -> str:
    """The URL to contact, after the ``PREFIX=REPLACEMENT`` pairs in ``CROPCUBE_MIRRORS``."""
    for pair in os.environ.get("CROPCUBE_MIRRORS", "").split():
        prefix, _, replacement = pair.partition("=")
        if not (is_url(prefix) and is_url(replacement)):
            raise CatalogError("CROPCUBE_MIRRORS must be URL=URL pairs with spaces between them.")
        if url.startswith(prefix):
            return replacement + url.removeprefix(prefix)
    return url
