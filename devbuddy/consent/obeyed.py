"""Files that tools obey later on their own, so that changing one is running something."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_OBEYED = re.compile(
    r"/(?:"
    # git's hooks and settings
    r"\.git(?:/(?:modules|worktrees)/.+)?/(?:hooks|config|config\.worktree|commondir|info/attributes)"
    r"|\.git$|\.git(?:config|attributes|modules)|\.githooks|\.husky|\.hg/hgrc"
    r"|\.pre-commit-config\.ya?ml|\.?lefthook[\w-]*\.\w+"
    # what a shell loads on entering the folder
    r"|\.envrc|\.?mise(?:\.local)?\.toml"
    # agents' settings, workflows, instructions and skills
    r"|\.mcp\.json|\.devbuddy|\.donna|donna\.toml|[^/]*\.donna\.md|skill\.md|\.aider\.conf\.yml"
    r"|(?:agents?|claude|gemini)(?:\.local|\.override)?\.md|\.(?:cursor|windsurf|cline)rules"
    r"|\.(?:agents|claude|codex|cursor|gemini|windsurf|opencode)|opencode\.jsonc?"
    # CI
    r"|\.(?:github|gitlab|gitea|forgejo|circleci|buildkite|woodpecker|ci)|jenkinsfile"
    r"|(?:\.(?:gitlab-ci|travis|drone|cirrus|woodpecker)|\.?appveyor|cloudbuild"
    r"|(?:azure|bitbucket)-pipelines)\.ya?ml"
    # editors' tasks
    r"|\.(?:vscode|idea|zed|devcontainer|exrc|nvim\.lua|dir-locals\.el|devcontainer\.json)"
    r"|[^/]*\.code-workspace"
    r")(?:/|$)",
    # macOS opens `.GIT` as `.git`.
    re.IGNORECASE,
)


class Obeyed:
    """Tells such files in one project. It looks at the project once, so make one for each use."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)

    def __contains__(self, path: str) -> bool:
        if _OBEYED.search(path.removeprefix(self._root)):
            return True
        # Replacing a folder on the way to one replaces it too.
        return any(f"{path}/".startswith(f"{other}/") for other in self._elsewhere) or (
            os.path.islink(path) and any(other.startswith(f"{path}/") for other in self._elsewhere)
        )

    @cached_property
    def _elsewhere(self) -> set[str]:
        """Those with ordinary names: what git's settings name, and what the others link to."""
        named = {os.path.join(self._root, name) for name in (".git/hooks", *self._named_by_git())}
        places = set(named)
        for folder in (self._root, *named):
            with suppress(OSError):
                links = [entry.path for entry in os.scandir(folder) if entry.is_symlink()]
                places.update(
                    p for p in links if folder in named or _OBEYED.search(p[len(folder) :])
                )
        return {form(path) for path in places for form in (os.path.normpath, os.path.realpath)}

    def _named_by_git(self) -> list[str]:
        if not os.path.lexists(f"{self._root}/.git"):
            return []
        wanted = r"^(core\.(hookspath|fsmonitor)|include(if\..*)?\.path)$"
        try:
            listed = subprocess.run(
                ["git", "config", "--null", "--type=path", "--get-regexp", wanted],
                cwd=self._root,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=5,
                check=False,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return []
        entries = [entry.partition("\n") for entry in os.fsdecode(listed).split("\0")]
        return [
            os.path.join(".git" if key.startswith("include") else "", value)
            for key, _, value in entries
            if value
        ]
