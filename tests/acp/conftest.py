from contextlib import ExitStack

import pytest

from tests.support.editor import connected


@pytest.fixture
def connect(project, home, monkeypatch):
    """Connects an editor to a server whose own folder is gone, so that nothing can go by it."""
    (gone := home / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    with ExitStack() as stack:
        yield lambda **flags: stack.enter_context(connected(**flags))


@pytest.fixture
def editor(gemini, connect, project):
    """One with a session open in the project."""
    made = connect()
    made.open(project)
    return made
