import sys

from devbuddy.cli import main

# `python -m` puts the current folder first, where a project's own click.py would be run unasked.
if not sys.flags.safe_path:
    del sys.path[0]

main()
