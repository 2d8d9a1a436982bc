"""Reading one ledger file from a web server.

The file is streamed in one request, because many servers give neither byte ranges nor a length.
"""

import io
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


class Download(io.RawIOBase):
    """The file as a stream that can go back to its start, but nowhere else."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._response: HTTPResponse | None = None

    def read(self, size: int = -1) -> bytes:
        self._response = self._response or _get(self._url)
        data = self._response.read(size)
        # http.client ends an interrupted download quietly, and the ledger would look truncated.
        if size and not data and self._response.length:
            raise OSError("the download stopped before the end of the file; try again")
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (offset, whence) != (0, io.SEEK_SET):
            raise io.UnsupportedOperation("a download can only seek to its start")
        self._disconnect()
        return 0

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _disconnect(self) -> None:
        if self._response:
            self._response.close()
        self._response = None


def _get(url: str) -> HTTPResponse:
    return cast(HTTPResponse, urlopen(url, timeout=_TIMEOUT_SECONDS))
