"""Putting a fixture where release 0.1.0 would have left it."""

import hashlib
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import platformdirs

FIXTURES = Path(__file__).parent / "fixtures"
PLACEHOLDER = b"/placeholder-home"
MODEL = "gemini-3.5-flash-lite"
SIGNATURE = "c2lnbmVkIGJ5IG5vYm9keSEh"


def places(project):
    """A fixture's folders, and where 0.1.0 keeps each. Later releases must look there too."""
    data = platformdirs.user_data_path("devbuddy")
    return {
        "config": platformdirs.user_config_path("devbuddy"),
        "data": data,
        "project-data": data / "projects" / hashlib.sha256(bytes(project)).hexdigest()[:16],
        "shop": project,
    }


def lay_out(fixture, project):
    assert (FIXTURES / fixture).is_dir()
    project.chmod(0o755)
    for name, folder in places(project).items():
        source = FIXTURES / fixture / name
        file_mode, folder_mode = (0o644, 0o755) if name == "shop" else (0o600, 0o700)
        for file in filter(Path.is_file, source.rglob("*")):
            copy = folder / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.parent.chmod(folder_mode)
            copy.write_bytes(file.read_bytes().replace(PLACEHOLDER, bytes(Path.home())))
            copy.chmod(file_mode)
            if copy.name == "store.db":
                _make_recent(copy)


def _make_recent(store):
    """Undo drops tasks after 30 days, so the fixture must not grow old."""
    with closing(sqlite3.connect(store)) as sql, sql:
        (latest,) = sql.execute("SELECT max(time) FROM tasks").fetchone()
        for table in ("tasks", "pruned"):
            sql.execute(f"UPDATE {table} SET time = time + ?", [time.time() - 60 - latest])
