"""Getting a model ready: the first start's choice, and a local model's download."""

from devbuddy import config
from devbuddy.base import paths
from devbuddy.base.errors import UserError
from devbuddy.base.text import size
from devbuddy.events import Emit
from devbuddy.llm import Model
from devbuddy.llm_gemini import DEFAULT_MODEL, KEY_PAGE
from devbuddy.session import models
from devbuddy.ui.screen import Screen


def choose_model(screen: Screen, settings: config.Settings, emit: Emit) -> Model:
    """Offer the two ways to a model, and remember the choice."""
    local = models.open_model("local", settings, emit)
    download = f"a {size(need)} download" if (need := _download_size(local)) else "already here"
    screen.line(("bold", "devbuddy needs a model."))
    screen.line(("accent", "1 "), "Paste a Gemini key", indent=2)
    screen.line(("dim", f"Get one at {KEY_PAGE}"), indent=4)
    screen.line(("accent", "2 "), "Run a model on this machine", indent=2)
    screen.line(("dim", f"No key; {download}. It is small, and suits simple tasks."), indent=4)
    while True:
        answer = screen.ask("Choose 1 or 2: ").strip().lower()
        if answer in ("2", "local"):
            prepare(local, screen)
            config.store("model", "local")
            return local
        if answer not in ("1", "gemini"):
            screen.line(("dim", "Type 1 or 2, and Enter. Ctrl+D quits."))
        elif _take_key(screen):
            name = settings.model if settings.model.startswith("gemini") else DEFAULT_MODEL
            # Without a stored name, the default follows devbuddy's when a model is retired.
            if not settings.model.startswith("gemini") and "model" in settings.sources:
                config.store("model", None)
            return models.open_model(name, settings, emit)


def prepare(model: Model, screen: Screen, *, ask: bool = False) -> None:
    """Download a local model, if this is one and it is not here yet."""
    if not model.name.startswith("local"):
        return
    from devbuddy.llm_local import LocalLLM, require_runtime

    if isinstance(model, LocalLLM):
        require_runtime()
        if need := model.download_size():
            screen.line(f"This model is a {size(need)} download. Afterwards it works offline.")
            screen.line(("dim", "A small model suits simple tasks. Read what it wants to run."))
            if ask and not screen.confirm("Download it?"):
                raise UserError("Nothing was downloaded, and the model stays as it was.")
        model.prepare()
        screen.block("")


def _download_size(model: Model) -> int:
    from devbuddy.llm_local import LocalLLM

    return model.download_size() if isinstance(model, LocalLLM) else 0


def _take_key(screen: Screen) -> bool:
    from devbuddy.llm.network import checked_key

    while True:
        try:
            key = checked_key(screen.ask("Gemini key (hidden): ", hidden=True), "That")
            break
        except UserError as error:
            if not screen.can_ask:
                raise
            screen.line(("error", f"{error} Enter alone goes back."))
    if key:
        models.save_gemini_key(key)
        screen.line(("dim", f"Saved in {paths.shorten(models.key_file())}, for your eyes only."))
    return bool(key)
