"""What a model is told about where it works."""

from pathlib import Path

from devbuddy.llm import Model, prompts


class Context:
    """The surroundings of one agent. A session brings one that knows much more.

    `describe` goes into the system instruction, which must then stay as it is for providers to
    cache it. Whatever changes later is `news`.
    """

    def folder(self) -> Path:
        return Path.cwd()

    def describe(self, model: Model) -> str:
        return f"System: {prompts.system_name()}. Folder: {self.folder()}"

    def instructions(self) -> str:
        """The user's and the project's own rules."""
        return ""

    def beside_task(self, task: str) -> str:
        """What a small model is shown along with each task."""
        return ""

    def only_plans(self) -> bool:
        """Whether a task is to be answered with a plan, and change nothing."""
        return False

    def named_paths(self, task: str) -> list[str]:
        """The files and folders here that a task names. Folders end in `/`."""
        return []

    def before_step(self) -> None:
        """Called before the tools are read for a request. It may wait for more to come."""

    def news(self) -> list[str]:
        """What the model has not been told yet. It is asked for before each request."""
        return []

    def forget_news(self) -> None:
        """The model's memory has shrunk, so earlier news may be gone from it."""

    def fork(self) -> "Context":
        """The same surroundings, for an agent that has been told nothing."""
        return self
