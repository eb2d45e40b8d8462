"""Both ways to a model's server, against servers on loopback that send exactly these bytes."""

import gzip
import json
import random
import socket
import ssl
import subprocess
import threading
import zlib
from contextlib import closing, contextmanager, suppress

import pytest

from devbuddy.llm import ModelError, TransientError, event_stream, network, transport

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX-Name: value\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"


class Server:
    """Each of `connections` lists the replies to one connection, which is then closed."""

    def __init__(self, listener, connections, tls):
        self.place = f"127.0.0.1:{listener.getsockname()[1]}"
        self.heads, self.hung_up = [], threading.Event()
        threading.Thread(target=self.serve, args=[listener, connections, tls], daemon=True).start()

    def serve(self, listener, connections, tls):
        for replies in connections:
            with suppress(OSError):
                peer = listener.accept()[0]
                with tls.wrap_socket(peer, server_side=True) if tls else peer as peer:
                    for reply in replies:
                        self.heads.append(peer.recv(4096).decode())
                        peer.sendall(reply)
            self.hung_up.set()


@contextmanager
def serving(*connections, tls=None):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Server(listener, connections, tls)


def opened(url, connections=None, silence=5):
    return transport.open_transport(url, connections or network.Connections(), silence)


def get(url, send=None, body=None):
    with (send or opened(url))("POST" if body else "GET", url, {}, body) as response:
        return response.status, response.read()


@pytest.fixture(params=["", "name:word@"], ids=["direct", "httpx2"])
def address(request):
    """A password in the address is one of the things that only httpx2 deals with."""
    return lambda server, scheme="http": f"{scheme}://{request.param}{server.place}"


def test_the_path_is_tidied_and_a_password_is_sent(address):
    with serving([OK]) as server:
        url = f"{address(server)}/a ü/v1/../api/ps?v=1%202"
        with opened(url)("GET", url, {"X-Key": "k"}, None) as response:
            assert (response.headers["x-name"], response.read()) == ("value", b"ok")
    assert server.heads[0].startswith("GET /a%20%C3%BC/api/ps?v=1%202 HTTP/1.1\r\n")
    assert "X-Key: k\r\n" in server.heads[0] and "User-Agent: devbuddy/" in server.heads[0]
    assert ("Basic bmFtZTp3b3Jk" in server.heads[0]) == ("@" in url)


def test_a_connection_is_used_again_until_the_server_closes_it(address):
    with serving([OK, CHUNKED + b"0\r\n\r\n", OK], [OK]) as server:
        send = opened(url := address(server) + "/")
        assert [get(url, send) for _ in range(3)] == [(200, b"ok")] * 3
        assert server.hung_up.wait(5)
        assert get(url, send) == (200, b"ok")


def test_a_stream_that_is_left_at_its_last_event_keeps_its_connection():
    def pieces():
        with send("GET", url, {}, None) as response:
            yield from response.body

    with serving([CHUNKED + b"0\r\n\r\n", OK, OK]) as server:
        send = opened(url := f"http://{server.place}/")
        for _ in range(3):
            with closing(pieces()) as stream:
                assert next(stream) == b"ok"


def test_the_rest_of_an_unread_reply_is_not_taken_for_the_next(address):
    with serving([CHUNKED, b"0\r\n\r\n"], [OK]) as server:
        send = opened(url := address(server) + "/")
        with send("GET", url, {}, None) as response:
            assert next(response.body) == b"ok"
        assert get(url, send) == (200, b"ok")


@pytest.mark.parametrize("reply", [b"", b"SSH-2.0\r\n\r\n", OK[:-1], CHUNKED, CHUNKED + b"x\r\n"])
def test_a_reply_that_is_not_whole_is_a_broken_connection(address, reply):
    with serving([reply]) as server, pytest.raises(TransientError, match="broke"):
        get(address(server) + "/")


@pytest.mark.parametrize(("name", "pack"), [(b"gzip", gzip.compress), (b"Deflate", zlib.compress)])
def test_a_compressed_reply_is_unpacked(address, name, pack):
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\n\r\n" % name
    with serving([head + pack(b"ok")], [head + b"\xff is not packed"]) as server:
        assert get(address(server) + "/") == (200, b"ok")
        with pytest.raises(TransientError, match="broke"):
            get(address(server) + "/")


def test_interim_replies_are_skipped(address):
    with serving([b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK]) as server:
        assert get(address(server) + "/") == (200, b"ok")


def test_a_refusal_is_read_though_the_request_was_not(address):
    with serving([OK.replace(b"200", b"413")]) as server:
        assert get(address(server) + "/", body=b"x" * 20_000_000) == (413, b"ok")


def test_silence_ends_by_the_clock_or_by_an_abort(address):
    with serving([CHUNKED, b""], [CHUNKED, b""]) as server:
        url, connections = address(server) + "/", network.Connections()
        with pytest.raises(TransientError, match="in time"):
            get(url, opened(url, silence=0.05))
        with (
            pytest.raises(TransientError, match="broke"),
            opened(url, connections)("GET", url, {}, None) as response,
        ):
            threading.Timer(0.05, connections.abort).start()
            response.read()


def test_a_certificate_must_be_trusted_and_name_the_host(address, tmp_path, monkeypatch, request):
    pem, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    (config := tmp_path / "config").write_text(
        "[req]\ndistinguished_name=own\n[own]\n[uses]\nsubjectAltName=IP:127.0.0.1\n"
    )
    make = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -extensions uses"
    files = ["-config", config, "-out", pem, "-keyout", key]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    request.addfinalizer(network.ssl_context.cache_clear)
    with serving([OK], [OK, OK], [OK], tls=tls) as server:
        url = address(server, "https") + "/"
        with pytest.raises(ModelError, match="untrusted certificate"):
            get(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        network.ssl_context.cache_clear()
        send = opened(url)
        assert get(url, send) == get(url, send) == (200, b"ok")
        with pytest.raises(ModelError, match="untrusted certificate"):
            get(url.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_proxy_is_used_except_for_loopback(monkeypatch, variable):
    with serving([OK]) as proxy, serving([OK]) as server:
        monkeypatch.setenv(variable, f"http://{proxy.place}")
        assert get(f"http://{server.place}/") == get("http://model.invalid/v1") == (200, b"ok")
    assert [head.split()[1] for head in proxy.heads] == ["http://model.invalid/v1"]


def test_events_are_the_same_however_lines_end_and_pieces_fall():
    chance, sent = random.Random(1), [{"text": "чай\u2028\x85"}, {"n": [1, 2]}, {}]
    for _ in range(300):
        lines = []
        for event in sent:
            data = json.dumps(event, ensure_ascii=False, indent=chance.choice([None, 1]))
            lines += [f"data:{chance.choice(['', ' '])}{line}" for line in data.split("\n")]
            lines += [": a comment", "id: 1", "event: delta", ""]
        text = chance.choice(["\n", "\r", "\r\n"]).join(lines[: chance.choice([None, -4])])
        body = text.encode(chance.choice(["utf-8", "utf-8-sig"]))
        cuts = sorted(chance.choices(range(len(body)), k=40))
        pieces = [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert list(event_stream.events(pieces)) == sent


@pytest.mark.parametrize("piece", [b"x" * 50, b"data: x\n"])
def test_an_endless_event_is_refused(monkeypatch, piece):
    monkeypatch.setattr(event_stream, "_LARGEST_EVENT", 1000)
    with pytest.raises(TransientError, match="too large"):
        list(event_stream.events(iter(lambda: piece, None)))
