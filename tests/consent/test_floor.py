"""Deleting the home folder asks in every mode. No command here is ever run."""

import pytest

from devbuddy.consent.gate import Gate
from devbuddy.consent.request import Allow, Deny, Request


@pytest.fixture
def questions(project, where, home):
    (home / "Downloads").mkdir()
    (project / "to-home").symlink_to(home)

    def put(command, mode="all"):
        asked = []
        gate = Gate(mode, project, lambda request, offer, why: asked.append(why) or Deny())
        verdict = gate(Request.for_command(command, where(), unasked=True))
        assert isinstance(verdict, Deny if asked else Allow)
        return asked

    return put


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf ~",
        'rm -fr "$HOME/"',
        "rm -r ..",
        "rm -rf ../..",
        "sudo rm -rf --no-preserve-root /",
        "rm -rf /*",
        "rm -rf ~/*",
        "cd && rm -rf ./*",
        "rm -rf to-home/",
        "touch ~/-odd; cd; rm -rf *",
        "rm -rf build ~/",
        "bash -c 'rm -rf ~'",
        "export A=1; rm -rf ~",
        'top=~; rm -rf "$top"',
        "if true; then cd ..; rm -rf *; fi",
        'rm -rf "${HOME:?}"/*',
        'top=~; rm -rf "${top:?is not set}/"',
        'rm -rf "${HOME:-/nowhere}"',
        "for d in build ~; do rm -rf $d; done",
        'for d in ~/*; do rm -rf "$d"; done',
        "find ~ -delete",
        "find ~ -type f -delete",
        "find ~ -mindepth 1 -maxdepth 1 -exec rm -rf {} +",
    ],
)
def test_it_asks_under_yes(questions, command):
    (why,) = questions(command)
    assert why.startswith("This asks in every mode: it deletes all of")


@pytest.mark.parametrize("mode", ["ask", "safe", "intent", "auto"])
def test_it_asks_in_the_other_modes(questions, mode):
    assert "all of ~" in questions("rm -rf ~", mode)[0]


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf ~/Downloads ~/shop",
        "rm -rf *",
        "rm -rf '~'",
        "rm to-home; rm -rf to-home",
        "rm -f ~/*",
        "rm -rf ~/*.tmp",
        "find ~ -name '*.tmp' -delete",
        "find ~ -name node_modules -exec rm -rf {} +",
        'rm -rf "${HOME:?}/Downloads"',
        'for d in ~/*; do rm -rf "$d/build"; done',
        "echo rm -rf /",
    ],
)
def test_less_than_that_does_not(questions, command):
    assert questions(command) == []
