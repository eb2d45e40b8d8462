"""`--continue` and `--resume`."""

from collections.abc import Mapping
from typing import Any

from devbuddy.events import Notice
from devbuddy.session.session import Session
from devbuddy.ui.screen import Screen


def resume_if_asked(session: Session, screen: Screen, flags: Mapping[str, Any]) -> bool:
    if not flags.get("latest") and "resume" not in flags:
        return False
    from devbuddy.commands.conversation import resume
    from devbuddy.commands.picker import pick_conversation
    from devbuddy.session.conversations import saved

    if "resume" in flags:
        resume(session, screen, pick_conversation(session.root, flags["resume"], screen))
    elif found := saved(session.root):
        resume(session, screen, found[0].path)
    else:
        session.emit(Notice("This project has no saved conversation, so this is a new one."))
        return False
    return True
