"""What all connections to a model share: certificates, cutting off, and what failures mean."""

from __future__ import annotations

import os
import socket
import ssl
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit
from weakref import WeakSet

from devbuddy.base.errors import UserError
from devbuddy.base.text import headline
from devbuddy.llm import ModelError, TransientError
from devbuddy.llm.background import stop_if_abandoned

if TYPE_CHECKING:
    import httpx2


class Timeout(NamedTuple):
    """How many seconds each part of a request may take."""

    connect: float = 10
    # A model may think for a long while before its first byte.
    read: float = 300
    write: float = 60
    pool: float = 10


TIMEOUT = Timeout()

_CONNECTED = ("connect_tcp.complete", "connect_unix_socket.complete", "start_tls.complete")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def checked_key(key: str, origin: str) -> str:
    """A bad header value would appear in the transport's exception, so it never gets there."""
    key = key.strip().strip("'\"")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise UserError(f"{origin} holds a character that no key has. Copy the key again.")
    return key


def host(base_url: str) -> str:
    """The part of an address that is fit to show: no user name or password."""
    try:
        parts = urlsplit(base_url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and base_url.isprintable()
        ):
            return parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise UserError("The model's base URL is not valid. It must look like https://HOST/PATH.")


def is_loopback(base_url: str) -> bool:
    return urlsplit(base_url).hostname in _LOOPBACK


@cache
def ssl_context() -> ssl.SSLContext:
    """It trusts what SSL_CERT_FILE or SSL_CERT_DIR names, or else what the system does."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    try:
        if file:
            return ssl.create_default_context(cafile=file)
        if folder:
            return ssl.create_default_context(capath=folder)
        if sys.platform != "darwin" and ssl.get_default_verify_paths().cafile:
            return ssl.create_default_context()
    except OSError as error:
        advice = "Fix or unset SSL_CERT_FILE and SSL_CERT_DIR."
        raise UserError(f"Cannot load the certificates in {file or folder}. {advice}") from error
    # It asks the Keychain, and on Linux knows where each distribution keeps its certificates.
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def context_for(base_url: str) -> ssl.SSLContext:
    """Certificates are slow to load. Plain HTTP on this machine gets a context that trusts none."""
    host(base_url)
    if urlsplit(base_url).scheme == "http" and is_loopback(base_url):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl_context()


class Connections:
    """A client's open sockets. Only shutting one down wakes the thread that waits on it."""

    def __init__(self) -> None:
        self._sockets: WeakSet[socket.socket] = WeakSet()

    def add(self, connection: socket.socket) -> None:
        self._sockets.add(connection)

    def follow(self, request: httpx2.Request) -> None:
        request.extensions["trace"] = self._trace

    def abort(self) -> None:
        for connection in list(self._sockets):
            with suppress(OSError):
                # The plain socket's way: TLS's own would take its state from under the reader.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(_CONNECTED):
            self.add(details["return_value"].get_extra_info("socket"))
        elif event.endswith("send_request_headers.started"):
            stop_if_abandoned()


def http_client(
    base_url: str, connections: Connections | None = None, timeout: Timeout | None = None
) -> httpx2.Client:
    """Redirects are not followed, as they would carry the key to another host."""
    import httpx2

    host(base_url)

    def limit_waiting(request: httpx2.Request) -> None:
        # The Gemini SDK's own timeout would also be sent to the server, as its deadline.
        request.extensions["timeout"] = (timeout or TIMEOUT)._asdict()

    try:
        return httpx2.Client(
            verify=context_for(base_url),
            trust_env=not is_loopback(base_url),
            event_hooks={"request": [limit_waiting, (connections or Connections()).follow]},
        )
    except ImportError as error:
        advice = "Run `pip install socksio`, or unset ALL_PROXY and HTTPS_PROXY."
        raise UserError(f"A SOCKS proxy is set, and needs a package. {advice}") from error
    except (ValueError, httpx2.InvalidURL) as error:
        raise UserError("The proxy's address is not valid. Fix or unset HTTPS_PROXY.") from error


@contextmanager
def transport_errors(base_url: str) -> Iterator[None]:
    """Turn httpx2's exceptions into a model's."""
    import httpx2

    try:
        yield
    except httpx2.TimeoutException as error:
        raise too_slow(base_url) from error
    except (httpx2.ConnectError, httpx2.ProxyError) as error:
        raise not_connected(base_url, error) from error
    except httpx2.HTTPError as error:
        raise broken(base_url) from error


def too_slow(base_url: str) -> ModelError:
    return TransientError(f"{host(base_url)} did not answer in time")


def not_connected(base_url: str, cause: Exception) -> ModelError:
    if isinstance(cause, TimeoutError):
        return too_slow(base_url)
    # httpx2 passes on only the words.
    if isinstance(cause, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in str(cause):
        advice = "Behind a proxy, point SSL_CERT_FILE at its certificate."
        return ModelError(f"{host(base_url)} has an untrusted certificate. {advice}")
    return TransientError(f"Cannot connect to {host(base_url)}")


def broken(base_url: str) -> ModelError:
    return TransientError(f"The connection to {host(base_url)} broke")


def quote_server(message: str, key: str) -> str:
    """A server's words on one line, without the key, which some servers repeat."""
    return headline(message.replace(key, "[key]") if key else message, 200).rstrip(".")
