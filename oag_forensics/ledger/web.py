"""Reading one ledger file from a web server.

The file is streamed in one request, because many servers give neither byte ranges nor a length.
"""

from http.client import HTTPException, HTTPResponse
from typing import cast
from urllib.request import urlopen

from oag_forensics.errors import InputError

_TIMEOUT_SECONDS = 60  # how long the server may stay silent; a download may take longer


def without_query(url: str) -> str:
    """The query of a presigned URL is a credential, and would hide a suffix such as `.gz`."""
    return url.partition("?")[0]


def size_of(url: str) -> int:
    """The file's length, or 0 if the server omits it. A presigned URL refuses HEAD requests."""
    name = without_query(url)
    try:
        with _get(url) as response:
            size = response.length or 0
            is_html = response.headers.get_content_type() == "text/html"
            is_page = is_html and response.read(1024).lstrip().startswith(b"<")
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(f"cannot read {name}: {str(error).replace(url, name)}") from None
    if is_page:
        raise InputError(
            f"{name} is a web page, not a ledger file. A folder cannot be listed over HTTP,"
            " so name the URL of each file."
        )
    return size


class Download:
    def __init__(self, url: str) -> None:
        self._response = _get(url)
        self.close = self._response.close

    def read(self, size: int) -> bytes:
        data = self._response.read(size)
        # http.client ends an interrupted download quietly, and the ledger would look truncated.
        if size and not data and self._response.length:
            raise OSError("the download stopped before the end of the file; try again")
        return data


def _get(url: str) -> HTTPResponse:
    return cast(HTTPResponse, urlopen(url, timeout=_TIMEOUT_SECONDS))
