"""Camera addresses, which can hold a password in the user information, the path or the query."""

import re

_SCHEME = re.compile(r"([a-z][a-z\d+.-]*)://(.*)", re.IGNORECASE | re.DOTALL)
_AUTHORITY = re.compile(r"(?:[^/?#]*@)?(?P<host>[\w.-]+|\[[\da-fA-F:.]+\])(?P<port>:\d{1,5})?(?P<rest>[/?#].*|)", re.S)
_QUALIFIED_HOST = re.compile(r"localhost|\[.*|[\d.]{7,}|[\w.-]+\.[a-z]{2,}", re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(r"[^/\\:]+:[^\\]*@|\d{1,3}(\.\d{1,3}){3}[:/]|[\w.-]{2,}:(\d+)?/")


def redact_url(url: str) -> str:
    """Return the scheme, host and port of `url`, or the scheme alone if the host cannot be told from a password."""
    if (parts := _SCHEME.search(url)) is None:
        return "the stream"
    authority = _AUTHORITY.fullmatch(parts[2])
    # A later "@" may end a password that has an unescaped "/" in it, in which case the "host" is part of the password.
    if authority is None or ("@" in authority["rest"] and not _QUALIFIED_HOST.fullmatch(authority["host"])):
        return f"{parts[1]}://..."
    return f"{parts[1]}://{authority['host']}{authority['port'] or ''}"


def is_missing_scheme(source: str) -> bool:
    """Return whether `source` looks like a camera address whose scheme is missing or mistyped."""
    return _WITHOUT_SCHEME.match(source) is not None
