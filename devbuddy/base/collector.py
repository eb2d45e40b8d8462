"""Tuning the garbage collector. Starting is mostly imports, which leave next to no garbage."""

import gc


def pause() -> None:
    gc.disable()


def resume() -> None:
    """What exists by now lives to the end, so later collections need not look at it."""
    gc.freeze()
    gc.enable()
