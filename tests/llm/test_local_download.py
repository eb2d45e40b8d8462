"""Getting a model from a loopback hub. None of this needs the `local` extra."""

import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest

from devbuddy import llm, llm_local
from devbuddy.base import paths
from devbuddy.base.errors import UserError
from devbuddy.events import Progress, ignore
from devbuddy.llm.local.sources import DEFAULT_REPO, Source
from devbuddy.llm_local import LocalLLM
from tests.support.openai_server import Response, as_json, serving

WEIGHTS = b"GGUF" + bytes(range(256)) * 2000


class Hub:
    def __init__(self):
        self.files = {"m-f16.gguf": b"GGUF large", "m-Q4_K_M.gguf": WEIGHTS, "README.md": b"hi"}
        self.alter = lambda response: response

    def __call__(self, seen):
        if "/maker/model/" not in seen.path:
            return as_json({"error": "Repository not found"}, 404)
        if seen.path.endswith("/tree/main"):
            return as_json([self.entry(name, data) for name, data in self.files.items()])
        start = int(seen.headers.get("range", "bytes=0-")[6:-1])
        data = self.files[seen.path.rpartition("/")[2]]
        return self.alter(Response(data[start:], 206 if start else 200))

    def entry(self, name, data):
        oid = hashlib.sha256(data).hexdigest()
        return {"type": "file", "path": name, "size": len(data), "oid": oid, "lfs": {"oid": oid}}


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    monkeypatch.setattr(llm, "RETRY_DELAYS", (0,))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with serving(hub := Hub()) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        hub.seen = server.seen
        yield hub


def source(emit=ignore):
    return Source("maker/model", emit)


def interrupt(event):
    if event.label:
        raise KeyboardInterrupt


def test_a_download_states_its_size_shows_progress_and_is_then_offline(hub):
    events = []
    assert source().download_size() == len(WEIGHTS)
    source(events.append).prepare()
    assert (events[0].total, events[-1]) == (len(WEIGHTS), Progress(""))
    hub.seen.clear()
    source().prepare()
    assert (source().download_size(), source().file.read_bytes(), hub.seen) == (0, WEIGHTS, [])


def test_the_default_states_its_size_without_the_network(hub):
    assert LocalLLM().download_size() == LocalLLM(DEFAULT_REPO).download_size() > 10**9
    LocalLLM().warm_up()
    assert hub.seen == []


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_an_interrupted_download_goes_on(hub, honours_ranges):
    with pytest.raises(KeyboardInterrupt):
        source(interrupt).prepare()
    left = source().download_size()
    assert 0 < left < len(WEIGHTS)
    if not honours_ranges:
        hub.alter = lambda response: Response(WEIGHTS)
    source().prepare()
    assert hub.seen[-1].headers["range"] == f"bytes={len(WEIGHTS) - left}-"
    assert source().file.read_bytes() == WEIGHTS


def test_a_file_that_changed_meanwhile_is_not_joined_to_the_old_one(hub):
    with pytest.raises(KeyboardInterrupt):
        source(interrupt).prepare()
    hub.files["m-Q4_K_M.gguf"] = newer = b"GGUF" + WEIGHTS[::-1]
    source().prepare()
    assert source().file.read_bytes() == newer


def test_a_connection_that_keeps_dropping_still_gets_there(hub):
    hub.alter = lambda whole: Response(whole.body[:50_000], whole.status, length=len(whole.body))
    source().prepare()
    assert source().file.read_bytes() == WEIGHTS


def test_a_damaged_download_is_thrown_away(hub):
    hub.alter = lambda whole: Response(whole.body[:-1] + b"x")
    with pytest.raises(UserError, match="damaged"):
        source().prepare()
    assert source().download_size() == len(WEIGHTS)


def test_a_hub_that_is_down_is_given_up_on(hub):
    hub.alter = lambda whole: Response(b"", 503)
    with pytest.raises(UserError, match="503, after 2 tries"):
        source().prepare()


def test_a_full_disk_is_noticed_before_the_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"needs 512 kB .* 1\.0 kB is free"):
        source().prepare()
    assert len(hub.seen) == 1


def test_the_token_does_not_follow_a_redirect_to_another_host(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    with serving(lambda seen: Response(WEIGHTS)) as storage:
        hub.alter = lambda whole: Response(b"", 302, {"Location": storage.url})
        source().prepare()
    assert hub.seen[-1].headers["authorization"] == "Bearer hf_test"
    assert "authorization" not in storage.seen[0].headers


def test_a_model_of_another_kind_is_refused_before_its_weights_come(hub):
    hub.files = {
        "config.json": json.dumps({"model_type": "bert"}).encode(),
        "model.safetensors": b"x",
    }
    with pytest.raises(UserError, match=r"it is a bert model.*GGUF"):
        source().prepare()
    assert not any(seen.path.endswith(".safetensors") for seen in hub.seen)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("maker/typo", "no open model maker/typo"),
        ("models/gone.gguf", "does not exist"),
        ("../../elsewhere", "does not exist"),
        ("notes.txt", "is not a GGUF file"),
        (".", "holds no .gguf or .safetensors model"),
    ],
)
def test_a_wrong_source_is_a_clear_error(project, text, message):
    (project / "notes.txt").write_text("hello")
    with pytest.raises(UserError, match=message):
        Source(text, ignore).prepare()
    assert not list(paths.cache_dir().glob("models/*"))


@pytest.mark.parametrize("text", ["~/shop/my model.gguf", "my model.gguf", "."])
def test_a_gguf_file_is_used_where_it_is(project, text):
    (project / "my model.gguf").write_bytes(WEIGHTS)
    assert Source(text, ignore).file == project / "my model.gguf"


def test_a_missing_extra_names_the_install_command(hub, monkeypatch):
    monkeypatch.setattr(llm_local, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install .*\[local\]"):
        LocalLLM("maker/model").ask("hi")
    assert hub.seen == []
