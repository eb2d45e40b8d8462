"""A conversation of release 0.1.0 goes on with native calls, at any provider."""

import pytest

from devbuddy.session.conversations import saved
from tests.release.stored import lay_out
from tests.support.replies import Calls
from tests.support.services import STAND_INS


@pytest.mark.parametrize("name", STAND_INS)
@pytest.mark.parametrize(
    ("fixture", "known"), [("conversation", "ACT:"), ("cut_short", "stock-12")]
)
def test_it_goes_on(open_session, project, monkeypatch, name, fixture, known):
    lay_out(fixture, project)
    with STAND_INS[name](Calls(("bash", {"command": "echo here"})), "Here.") as server:
        for variable, value in (server.environment | {"DEVBUDDY_MODEL": server.model}).items():
            monkeypatch.setenv(variable, value)
        session = open_session()
        session.resume(saved(project)[0].path)
        assert session.run_task("Where?").answer == "Here."
    assert (server.rejected, server.results()) == ([], ["exit 0\nhere"])
    assert known in server.everything()
