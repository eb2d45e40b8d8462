import subprocess
import sys

import pytest

from devbuddy.shell import tags
from tests.support.window import eventually


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_a_living_process_is_found_by_its_tag_or_its_session(platform, monkeypatch):
    tag = tags.new_tag()
    variables = {tags.TAG_VARIABLE: f"{tags.new_tag()} {tag}", f"X{tags.TAG_VARIABLE}": "other"}
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    script = ["/bin/sh", "-c", "echo; read line"]
    with subprocess.Popen(script, env=variables, start_new_session=True, **pipes) as child:
        child.stdout.readline()
        monkeypatch.setattr(sys, "platform", platform)
        assert tags.find([tag], []) == tags.find([], [child.pid]) == [child.pid]
        assert tags.find([tag[:-1], "other"], []) == []
        child.stdin.close()
        eventually(lambda: not tags.find([tag], [child.pid]))
