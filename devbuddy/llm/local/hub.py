"""Listing and downloading a Hugging Face repository's files, resuming where a download stopped."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx2

from devbuddy.base.errors import UserError
from devbuddy.llm import TransientError, network


@dataclass(frozen=True)
class RemoteFile:
    repo: str
    name: str
    size: int
    version: str
    sha256: str

    def part(self, folder: Path) -> Path:
        """Named by the content, so that two versions of a file are never joined."""
        return folder / f"{hashlib.sha256(self.version.encode()).hexdigest()[:16]}.part"

    def missing_bytes(self, folder: Path) -> int:
        if (whole := folder / self.name).exists() and whole.stat().st_size == self.size:
            return 0
        part = self.part(folder)
        return max(self.size - (part.stat().st_size if part.exists() else 0), 0)


def list_files(repo: str) -> list[RemoteFile]:
    """The files at the top of a repository."""
    with _get(repo, f"api/models/{repo}/tree/main") as response:
        response.read()
    try:
        return [
            RemoteFile(repo, e["path"], int(e["size"]), e["oid"], e.get("lfs", {}).get("oid", ""))
            for e in response.json()
            if e["type"] == "file" and "/" not in e["path"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        advice = "Check HF_ENDPOINT."
        raise UserError(
            f"{network.host(_endpoint())} did not answer as a model hub. {advice}"
        ) from error


def download(file: RemoteFile, folder: Path, report: Callable[[], None]) -> None:
    """Bring `file` into `folder`, where it has its own name only once it is whole."""
    part, whole = file.part(folder), folder / file.name
    if whole.exists() and whole.stat().st_size == file.size:
        return
    part.touch()
    while (before := part.stat().st_size) < file.size:
        try:
            _append(file, part, report)
        except TransientError:
            if part.stat().st_size <= before:
                raise
        if part.stat().st_size == before:
            raise TransientError("The download broke off")
    with part.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if part.stat().st_size != file.size or file.sha256 not in ("", digest):
        part.unlink()
        raise UserError(f"{file.name} arrived damaged, and was thrown away. Try again.")
    part.replace(whole)


def _append(file: RemoteFile, part: Path, report: Callable[[], None]) -> None:
    route = f"{file.repo}/resolve/main/{quote(file.name)}"
    with _get(file.repo, route, start=part.stat().st_size) as response:
        resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        with part.open("ab" if resumed else "wb") as stream:
            for piece in response.iter_bytes():
                stream.write(piece)
                report()


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT", "").strip() or "https://huggingface.co").rstrip("/")


@contextmanager
def _get(repo: str, route: str, start: int = 0) -> Iterator[httpx2.Response]:
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    if token := network.checked_key(os.environ.get("HF_TOKEN", ""), "HF_TOKEN"):
        # The client drops this when it is redirected to another host.
        headers["Authorization"] = f"Bearer {token}"
    hub = _endpoint()
    with (
        network.http_client(hub) as client,
        network.transport_errors(hub),
        client.stream("GET", f"{hub}/{route}", headers=headers, follow_redirects=True) as response,
    ):
        if response.status_code == 429 or response.is_server_error:
            raise TransientError(f"The model hub answered {response.status_code}")
        if response.is_error:
            raise UserError(
                f"The model hub has no open model {repo} (HTTP {response.status_code}), and "
                "there is no such path. Check the name; a gated model needs HF_TOKEN."
            )
        yield response
