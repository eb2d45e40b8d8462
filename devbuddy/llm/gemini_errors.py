"""What an error from Gemini means: try again, shrink, or tell the user what to do."""

import re

from google.genai.errors import APIError

from devbuddy.llm import (
    BadCallError,
    CutOffError,
    DailyQuotaError,
    ModelError,
    TooLongError,
    ToolsRefusedError,
    TransientError,
)
from devbuddy.llm.network import quote_server
from devbuddy.llm.wire import BAD_IMAGE, Extra, ExtraRefusedError, quote
from devbuddy.providers import GEMINI

_OTHER_MODEL = "or choose another model with /model or --model."
_GLITCHES = ("MALFORMED_RESPONSE", "CONTINUATION", "OTHER", "FINISH_REASON_UNSPECIFIED")
_BAD_CALLS = {
    "MALFORMED_FUNCTION_CALL": "Your function call was malformed",
    "UNEXPECTED_TOOL_CALL": "You called a function that is not declared",
    "TOO_MANY_TOOL_CALLS": "You made too many function calls at once",
}
_EXTRAS: dict[Extra, str] = {
    "thoughts": r"thought[ _]?signature",
    "effort": r"thinking",
    "bad_images": BAD_IMAGE,
    "images": r"\bimage|multimodal function response|mime ?type",
}


def explain(error: APIError, model: str, key: str) -> ModelError:
    body = str(error.details)
    said = quote_server(str(error.message or error.status or "no reason given"), key)
    if error.code in (401, 403) or "API_KEY_INVALID" in body:
        return _refused_key(body, said, key)
    if error.code == 404:
        return ModelError(
            f"Gemini has no model {model}; it may be retired. Choose one with /model or --model."
        )
    if error.code in (402, 429):
        return _quota(error.code, body, model)
    if error.code in (408, 499) or error.code >= 500:
        return TransientError(f"Gemini is overloaded or down ({error.code})")
    if error.code == 413 or "exceeds the maximum number of tokens" in body:
        return TooLongError("The prompt is too long for Gemini. Shorten it.")
    if "FAILED_PRECONDITION" in body:
        return ModelError(
            f"Gemini is not open to this region or account ({said}). Set up billing, {_OTHER_MODEL}"
        )
    reason = f"Gemini refused the request ({error.code}: {said})"
    advice = f"Try /new, {_OTHER_MODEL}"
    if re.search(r"function calling is not (enabled|supported)", body, re.IGNORECASE):
        return ToolsRefusedError(reason, advice=advice)
    for extra, words in _EXTRAS.items():
        if re.search(words, body, re.IGNORECASE):
            return ExtraRefusedError(reason, extra, advice=advice)
    return ModelError(reason, advice=advice)


def require_whole(finish: str | None, detail: str) -> None:
    """The SDK raises nothing for a reply that stops in mid-command."""
    if finish is None:
        raise TransientError("Gemini's reply broke off")
    if finish == "MAX_TOKENS":
        raise CutOffError("Gemini's reply hit the output limit. Ask for less at a time.")
    if finish in _BAD_CALLS:
        detail = f": {quote(detail, 500)}" if detail else "."
        raise BadCallError(f"{_BAD_CALLS[finish]}, so nothing ran ({finish}){detail}")
    if finish == "MISSING_THOUGHT_SIGNATURE":
        raise ExtraRefusedError("Gemini lost track of this conversation. Try /new.", "thoughts")
    if finish in _GLITCHES:
        raise TransientError(f"Gemini gave no usable reply ({finish})")
    if finish != "STOP":
        raise ModelError(f"Gemini blocked this ({finish}). Reword it, or start over with /new.")


def _refused_key(body: str, said: str, key: str) -> ModelError:
    # For a retired key Google asks for an OAuth token, which would not help.
    if key.startswith("AIza") and re.search(r"OAuth|ACCESS_TOKEN_TYPE_UNSUPPORTED", body):
        return ModelError(
            "Gemini refused the key: Google has retired keys that start with AIza. "
            f"Make a new key at {GEMINI.key_page}, and set GEMINI_API_KEY or run `devbuddy setup`."
        )
    return ModelError(
        f"Gemini refused the key ({said}). "
        "Check GEMINI_API_KEY and GOOGLE_API_KEY, or save another with `devbuddy setup`."
    )


def _quota(code: int, body: str, model: str) -> ModelError:
    spent = r"limit: 0\b|spend(ing)? cap|prepay|credits? (are|is) depleted"
    if code == 402 or re.search(spent, body, re.IGNORECASE):
        return ModelError(
            f"This key has no quota or credit left for {model}. Check its billing, {_OTHER_MODEL}"
        )
    # A daily quota also suggests a delay of a few seconds, so it is looked for first.
    if re.search(r"quotaId\W+[\w-]*(PerDay|Daily)", body):
        reason = f"The daily quota for {model} is used up."
        if "flash-lite" in model:
            return ModelError(f"{reason} Wait a day, {_OTHER_MODEL}")
        spare = GEMINI.models[1]
        advice = f"Wait a day, or go on with `--model {spare}`, which has a quota of its own."
        return DailyQuotaError(f"{reason} {advice}", spare)
    delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", body)
    return TransientError("Gemini's rate limit was hit (429)", float(delay[1]) if delay else None)
