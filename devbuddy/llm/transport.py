"""Sending a request to a model's server, and reading the reply as it comes.

httpx2 is slow to import, so the standard library makes the usual connection, straight to the
server. httpx2 makes the others, such as those through a proxy.
"""

import http.client
import re
import selectors
import ssl
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from devbuddy import __version__
from devbuddy.llm import network
from devbuddy.llm.background import stop_if_abandoned

_HEADERS = {"User-Agent": f"devbuddy/{__version__}", "Accept": "*/*"}
# After that, something on the way may have dropped an idle connection without a word.
_KEEP_SECONDS = 5
# Less than a new TLS connection would take.
_END_SECONDS = 0.02
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_PUNCTUATION = "!$%&'()*+,/:;=?@[]"


class Response(NamedTuple):
    """A reply whose body is still to be read. The names of its headers are in lower case."""

    status: int
    headers: Mapping[str, str]
    body: Iterator[bytes]

    def read(self) -> bytes:
        return b"".join(self.body)


# Takes the method, the URL, the headers and the body. It follows no redirect, raises ModelError
# if the connection fails, and leaves its sockets to `Connections`, which can cut them off.
Send = Callable[[str, str, Mapping[str, str], bytes | None], AbstractContextManager[Response]]


def open_transport(base_url: str, connections: network.Connections, silence: float) -> Send:
    """For the URLs on one server, which may say nothing for `silence` seconds. Sends nothing."""
    kind = _Direct if _is_direct(base_url) else _Httpx
    return kind(base_url, connections, silence).send


def _is_direct(base_url: str) -> bool:
    """With no proxy, no password in the address, and a host's name that needs no encoding."""
    place = network.host(base_url)
    if "@" in urlsplit(base_url).netloc or not place.isascii() or " " in place:
        return False
    if network.is_loopback(base_url):
        return True
    from urllib.request import getproxies

    return getproxies().keys().isdisjoint({"http", "https", "all"})


class _Direct:
    """The standard library's client. It keeps a connection open for the next request."""

    def __init__(self, base_url: str, connections: network.Connections, silence: float) -> None:
        self._base_url = base_url
        self._connections = connections
        self._silence = silence
        self._tls = network.ssl_context() if urlsplit(base_url).scheme == "https" else None
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []

    @contextmanager
    def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> Iterator[Response]:
        connection, is_reusable = self._still_open() or self._connect(), False
        try:
            stop_if_abandoned()
            with self._errors():
                connection.sock.settimeout(self._silence)
                # A server may refuse a long request, and hang up, before all of it is sent.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, _target(url), body, {**_HEADERS, **headers})
                reply = connection.getresponse()
            with reply:
                named = {name.lower(): value for name, value in reply.getheaders()}
                try:
                    yield Response(reply.status, named, self._pieces(reply))
                except GeneratorExit:  # from a reader that has all it needs
                    is_reusable = _can_go_on(connection, reply)
                    raise
                is_reusable = _can_go_on(connection, reply)
        finally:
            if is_reusable:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.close()

    def _still_open(self) -> http.client.HTTPConnection | None:
        with suppress(IndexError):
            connection, since = self._idle.pop()
            # What there is to read on an idle connection is the server's goodbye.
            with selectors.DefaultSelector() as goodbye:
                goodbye.register(connection.sock, selectors.EVENT_READ)
                if time.monotonic() - since < _KEEP_SECONDS and not goodbye.select(0):
                    return connection
            connection.close()
        return None

    def _connect(self) -> http.client.HTTPConnection:
        address, wait = urlsplit(self._base_url), network.TIMEOUT.connect
        host, port = address.hostname or "", address.port or (443 if self._tls else 80)
        connection = (
            http.client.HTTPSConnection(host, port, timeout=wait, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=wait)
        )
        connection.response_class = _FinalResponse
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            connection.close()
            raise network.not_connected(self._base_url, error) from error
        self._connections.add(connection.sock)
        return connection

    def _pieces(self, reply: http.client.HTTPResponse) -> Iterator[bytes]:
        # Some gateways compress a reply, though they were asked not to.
        is_packed = reply.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        unpack = zlib.decompressobj(_GZIP_OR_ZLIB).decompress if is_packed else bytes
        with self._errors():
            while piece := reply.read1(1 << 16):
                yield unpack(piece)
            if reply.length:
                raise http.client.IncompleteRead(b"", reply.length)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise network.too_slow(self._base_url) from error
        except (OSError, http.client.HTTPException, zlib.error) as error:
            raise network.broken(self._base_url) from error


class _FinalResponse(http.client.HTTPResponse):
    """A reply without the interim ones before it. The base class skips only 100 Continue."""

    def begin(self) -> None:
        super().begin()
        while self.status in (102, 103):
            self.headers = None  # type: ignore[assignment]
            super().begin()


def _can_go_on(connection: http.client.HTTPConnection, reply: http.client.HTTPResponse) -> bool:
    """A reader stops at a stream's last event, which comes just before the body's end."""
    if reply.will_close:
        return False
    try:
        connection.sock.settimeout(_END_SECONDS)
        return not reply.read1(1) and not reply.length
    except (OSError, http.client.HTTPException):
        return False


def _target(url: str) -> str:
    """What a request's first line asks for: the path without its `..`, and the query."""
    address = urlsplit(url)
    path = re.sub(r"(/[^/]*)?/\.\.(?=/)", "", address.path)
    return quote(f"{path}?{address.query}".removesuffix("?"), _PUNCTUATION)


class _Httpx:
    """The client for a connection that is not direct."""

    def __init__(self, base_url: str, connections: network.Connections, silence: float) -> None:
        self._base_url = base_url
        patient = network.TIMEOUT._replace(read=silence)
        self._client = network.http_client(base_url, connections, patient)

    @contextmanager
    def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> Iterator[Response]:
        with (
            network.transport_errors(self._base_url),
            self._client.stream(
                method, url, content=body, headers={**_HEADERS, **headers}
            ) as reply,
        ):
            yield Response(reply.status_code, reply.headers, reply.iter_bytes())
