"""Failures as protocol errors. Editors show the message, so that holds the whole sentence."""

from collections.abc import Callable

from acp import RequestError

from devbuddy.base.errors import UserError, describe
from devbuddy.llm import Model
from devbuddy.session.models import NoModel

FAILED = RequestError.internal_error().code


def bad_request(problem: str) -> RequestError:
    return RequestError(RequestError.invalid_params().code, problem)


def not_found(problem: str) -> RequestError:
    return RequestError(RequestError.resource_not_found().code, problem)


def require_model(model: Model) -> None:
    if isinstance(model, NoModel):
        try:
            model.check()
        except UserError as error:
            raise RequestError(RequestError.auth_required().code, str(error)) from None


def for_editor(error: BaseException, mask: Callable[[str], str]) -> RequestError:
    if isinstance(error, RequestError):
        return RequestError(error.code, mask(str(error)))
    if isinstance(error, UserError):
        return RequestError(FAILED, mask(str(error)))
    if isinstance(error, OSError):
        return RequestError(FAILED, mask(describe(error)))
    return RequestError(FAILED, mask(f"devbuddy failed: {type(error).__name__}: {error}"))
