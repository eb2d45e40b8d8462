"""Keeping the undo stores bounded."""

import os
import shutil
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from devbuddy.undo.database import FILE_NAME, VERSION, Database, try_lock, version_of

MAX_TASKS = 100
MAX_DAYS = 30
MAX_HISTORY_SIZE = 1_000_000_000
# Finding unused copies reads the whole index, so it waits until there may be enough of them.
SLACK = 32_000_000
_DAY = 86_400

_TASKS = """
SELECT id, time, total(old_size * (old_kind = 'file') + new_size * (new_kind = 'file'))
FROM tasks JOIN changes ON owner = id GROUP BY id ORDER BY turn DESC
"""
_DELETE_UNUSED = """
DELETE FROM blobs WHERE rowid IN (SELECT rowid FROM blobs WHERE digest NOT IN (
    SELECT data FROM tree UNION SELECT old_data FROM changes UNION SELECT new_data FROM changes
))
"""


def prune(database: Database) -> None:
    """Drop old tasks, and copies that nothing needs, if it is time to. The last task stays."""
    sql, now = database.sql, time.time()
    last_time, last_size = sql.execute("SELECT time, size FROM pruned").fetchone()
    crowded = sql.execute("SELECT count(*) FROM tasks").fetchone()[0] > MAX_TASKS * 1.2
    if not crowded and abs(now - last_time) < _DAY and _size(sql) < last_size + SLACK:
        return
    held = 0
    for place, (task, when, size) in enumerate(sql.execute(_TASKS).fetchall()):
        held += size
        too_much = place >= MAX_TASKS or held > MAX_HISTORY_SIZE
        if place and (too_much or now - when > MAX_DAYS * _DAY):
            sql.execute("DELETE FROM tasks WHERE id = ?", [task])
            sql.execute("DELETE FROM changes WHERE owner = ?", [task])
    if sql.execute(_DELETE_UNUSED).rowcount:
        sql.executescript("PRAGMA incremental_vacuum")
    sql.execute("UPDATE pruned SET time = ?, size = ?", [now, _size(sql)])
    for file in database.folder.parent.parent.glob(f"*/{database.folder.name}/{FILE_NAME}"):
        with suppress(OSError, sqlite3.Error):
            _remove_if_abandoned(file, now)


def _size(sql: sqlite3.Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(sql.execute(query).fetchone()[0])


def _remove_if_abandoned(file: Path, now: float) -> None:
    """Another project's store would otherwise stay for ever, even when the project is gone."""
    if now - file.parent.stat().st_mtime < MAX_DAYS * _DAY:
        return
    lock = os.open(file.parent, os.O_RDONLY)
    try:
        if try_lock(lock) and version_of(file) <= VERSION:
            shutil.rmtree(file.parent)
    finally:
        os.close(lock)
