"""A plan of an undo or a redo, as the rows that list it."""

from collections import defaultdict

from devbuddy.base.text import counted
from devbuddy.project.entries import ABSENT, Change, ancestors, split
from devbuddy.ui.screen import Style
from devbuddy.undo.git.wording import action
from devbuddy.undo.plan import Plan
from devbuddy.undo.summary import renames, shown, worth_naming

# A style, a word for what happens, and to what.
Row = tuple[Style, str, str]


def file_rows(plan: Plan, words: tuple[str, str, str]) -> list[Row]:
    """`words` are those for restoring, removing and moving. A whole folder takes one row."""
    restore, remove, move = words
    moves = renames(plan.changes.values()) | plan.moves
    groups = _by_whole_folder(plan)
    renamed = _renamed_folders(groups, moves)
    hidden = {c.path for pair in renamed.items() for top in pair for c in groups[top]}
    sources = {path for path in moves.values() if plan.changes[path].after == ABSENT}
    rows: list[Row] = []
    for top, changes in groups.items():
        if top in renamed:
            rows.append(("dim", move, f"{shown(renamed[top], True)} to {_folder(top, changes)}"))
        changes = [c for c in changes if c.path not in hidden]
        # Where each file goes matters more than that its folder comes or goes.
        single = [c for c in changes if c.path in moves]
        rest = [c for c in changes if c.path not in moves and c.path not in sources]
        if len(rest) > 1:
            rows.append(("dim", remove if rest[0].after == ABSENT else restore, _folder(top, rest)))
        else:
            single += rest
        rows += (_row(change, plan, moves, words) for change in single)
    return rows


def git_rows(plan: Plan) -> list[Row]:
    rows: list[Row] = [("dim", "git", shown(action(c))) for c in plan.git.changes.values()]
    for path in plan.git.pushed:
        rows.append(("warning", "pushed", f"{shown(path)}: the remote keeps these commits"))
    return rows


def left_rows(plan: Plan) -> list[Row]:
    groups = (("conflict", plan.overridable | plan.git.conflicts), ("skipped", plan.obstacles))
    return [
        ("warning", word, f"{shown(path)}: {reason}")
        for word, group in groups
        for path, reason in group.items()
        if reason
    ]


def _by_whole_folder(plan: Plan) -> dict[str, list[Change]]:
    """The changes under the highest folder that comes or goes with them, or else each alone."""
    whole = {
        path
        for path, change in plan.changes.items()
        if ABSENT in (change.before, change.after)
        and "folder" in (change.before.kind, change.after.kind)
    }
    groups = defaultdict(list)
    for change in worth_naming(plan.changes.values()):
        groups[next((f for f in ancestors(change.path) if f in whole), change.path)].append(change)
    return groups


def _renamed_folders(groups: dict[str, list[Change]], moves: dict[str, str]) -> dict[str, str]:
    """Each folder that comes with just what another goes with, and that other."""

    def contents(top: str, back: bool) -> frozenset[object]:
        return frozenset((c.path.removeprefix(top), c.facing(back).after) for c in groups[top])

    folders = [top for top, changes in groups.items() if len(changes) > 1]
    going = {contents(top, True): top for top in folders if groups[top][0].after == ABSENT}
    coming = (top for top in folders if any(change.path in moves for change in groups[top]))
    return {top: source for top in coming if (source := going.pop(contents(top, False), ""))}


def _folder(top: str, changes: list[Change]) -> str:
    files = sum(not (change.before.is_folder or change.after.is_folder) for change in changes)
    return shown(top, True) + f" ({counted(files, 'file')})" * bool(files)


def _row(change: Change, plan: Plan, moves: dict[str, str], words: tuple[str, str, str]) -> Row:
    restore, remove, move = words
    path, after = change.path, change.after
    if path in moves and plan.aside == split(path)[0]:
        return "dim", remove, f"{shown(moves[path])} (set aside as {shown(path)})"
    if path in moves:
        return "dim", move, f"{shown(moves[path])} to {shown(path)}"
    if after == ABSENT:
        return "dim", remove, shown(path, change.before.is_folder)
    kept = " (to your edit in mid-task)" * (change.edited and not change.undone)
    return "dim", restore, shown(path, after.is_folder) + kept
