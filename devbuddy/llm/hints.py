"""A command's shape, put beside a task of a kind that a small model gets wrong out of habit.

It appends where it should prepend even after a worked example, as what is near counts most.
"""

import re

from devbuddy.llm import prompts

_ADD = r"\b(?:add|insert|put|prepend|write)\b|добав|встав|添加|插入|加上"
_START = (
    r"\bprepend|\b(?:at|to|on) the (?:very )?(?:beginning|top|start|front)\b"
    r"|\bas (?:the|its|a) (?:new |very )?first line|в начало|开头"
)
_EACH_LINE = r"\b(?:each|every|all)(?: the)? lines?\b|кажд\w+ строк|每一?行"
_BESIDE = r"\b(?:after|before|below|above)\b|после|перед|之后|之前|后面|前面"
_LINE = r"\blines?\b|строк|行"
_SETTINGS_FILE = r"\w\.(?:conf|cfg|ini|toml|ya?ml|json|properties)(?![a-z])"
_READ_OR_SET = r"\b(?:which|what|set|change|update|bump)\b|\bкак|измени|установи|什么|哪|改"

# The first whose patterns all match.
_HINTS = (
    ((_ADD, _START, _EACH_LINE), "`sed -i 's/^/TEXT/' FILE` puts text before each line."),
    ((_ADD, _START), "`sed -i '1i TEXT' FILE` adds a first line."),
    (
        (_ADD, _BESIDE, _LINE),
        "`sed -i '/OLD/a NEW' FILE` adds a line after another, and `/OLD/i NEW` before it.",
    ),
    ((r"\bsort", r"\bin[ -]place\b"), "`sort -o FILE FILE` sorts in place."),
    ((_SETTINGS_FILE, _READ_OR_SET), "first `cat` the file, to see how it is written."),
)
_ABOUT_NAMES = re.compile(r"\bfile ?names?\b|\bnames? of\b|\brenam", re.IGNORECASE)
_LONGEST_TASK = 500


def hint(task: str) -> str:
    if len(task) > _LONGEST_TASK or _ABOUT_NAMES.search(task):
        return ""
    for patterns, text in _HINTS:
        if all(re.search(pattern, task, re.IGNORECASE) for pattern in patterns):
            # BSD's sed would refuse these.
            return "" if "`sed" in text and prompts.system_name() != "Linux" else f"Hint: {text}"
    return ""
