"""What an error from Gemini means: try again, shrink, or tell the user what to do."""

import re

from google.genai.errors import APIError

from devbuddy.llm import ModelError, TooLongError, TransientError
from devbuddy.llm.network import quote_server

_OTHER_MODEL = "or choose another model with /model or --model."


class ThinkingRefusedError(ModelError):
    """This model does not take a thinking level."""


def explain(error: APIError, model: str, key: str) -> ModelError:
    body = str(error.details)
    said = quote_server(str(error.message or error.status or "no reason given"), key)
    if error.code in (401, 403) or "API_KEY_INVALID" in body:
        return ModelError(
            f"Gemini refused the key ({said}). "
            "Check GEMINI_API_KEY and GOOGLE_API_KEY, or save another with `devbuddy setup`."
        )
    if error.code == 404:
        return ModelError(
            f"Gemini has no model {model}; it may be retired. Choose one with /model or --model."
        )
    if error.code in (402, 429):
        return _quota(error.code, body, model)
    if error.code == 408 or error.code >= 500:
        return TransientError(f"Gemini is overloaded or down ({error.code})")
    if error.code == 413 or "exceeds the maximum number of tokens" in body:
        return TooLongError("The prompt is too long for Gemini. Shorten it.")
    if "FAILED_PRECONDITION" in body:
        return ModelError(
            f"Gemini is not open to this region or account ({said}). Set up billing, {_OTHER_MODEL}"
        )
    kind = ThinkingRefusedError if "thinking" in body.lower() else ModelError
    return kind(f"Gemini refused the request ({error.code}: {said}). Try /new, {_OTHER_MODEL}")


def _quota(code: int, body: str, model: str) -> ModelError:
    if code == 402 or re.search(r"limit: 0\b|spending cap", body, re.IGNORECASE):
        return ModelError(
            f"This key has no quota or credit left for {model}. Check its billing, {_OTHER_MODEL}"
        )
    # A daily quota also suggests a delay of a few seconds, so it is looked for first.
    if re.search(r"quotaId\W+[\w-]*(PerDay|Daily)", body):
        return ModelError(f"The daily quota for {model} is used up. Wait a day, {_OTHER_MODEL}")
    delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", body)
    return TransientError("Gemini's rate limit was hit (429)", float(delay[1]) if delay else None)
