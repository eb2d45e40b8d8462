"""`devbuddy init`: short for `devbuddy workflow init`."""

from devbuddy.cli.workflow import init

command = init
