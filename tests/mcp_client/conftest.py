import json

import pytest

from devbuddy.base import paths
from devbuddy.mcp_client import servers


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine, a server that is well may be slow."""
    monkeypatch.setattr(servers, "PATIENCE", 60)


@pytest.fixture
def configure(project):
    """Writes the user's mcp.json, or the project's."""

    def write(*, in_project=False, **entries):
        file = project / ".mcp.json" if in_project else paths.config_dir() / "mcp.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"mcpServers": entries}))
        return file

    return write


@pytest.fixture
def server_log(project):
    """The lines that the small server has logged."""
    file = project / "server.log"
    return lambda: file.read_text().splitlines() if file.exists() else []
