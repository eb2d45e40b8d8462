"""The ask tool: a question for the user, in the middle of a task."""

from devbuddy.base.errors import NoUserError
from devbuddy.frontend import Frontend
from devbuddy.tool import Arguments, Observation, Tool, schema, text_field


class AskTool(Tool):
    """A tool that puts the model's question to the user."""

    description = (
        "Ask the user one question, and wait for the answer: for a choice that is theirs and that "
        "you cannot settle by looking, or a risk that they seem not to know of."
    )
    parameters = schema({"question": text_field("Short, with the options if there are any.")})
    usage = "ask QUESTION: asks the user, and gives the answer."

    def __init__(self, frontend: Frontend, *, for_small_models: bool = True) -> None:
        self.for_small_models = for_small_models
        self._frontend = frontend

    def run(self, arguments: Arguments) -> Observation:
        try:
            answer = self._frontend.ask(arguments["question"])
        except NoUserError as error:
            return Observation(str(error), stop="needs_user")
        return Observation(
            f"The user says: {answer}" if answer else "The user gave an empty answer."
        )
