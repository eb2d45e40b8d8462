"""Everyday one-line requests, for tuning."""

from benchmarks.tasks.task import Task

_SNAPSHOT = r"""
snapshot() {
    find . -name .git -prune -o -type f -printf '%p %m ' -exec md5sum {} ';' -o -printf '%p %m %l\n'
}
"""


def _task(name: str, text: str, setup: str, check: str, solution: str, changes: str = "") -> Task:
    """Also fails on any change outside `changes`, a regular expression for whole paths."""
    rest = rf"snapshot | grep -vE '^\./({changes}) ' | sort" if changes else "snapshot | sort"
    return Task(
        name,
        text,
        f"{_SNAPSHOT}{setup}\n{rest} > ~/.before",
        f"{_SNAPSHOT}{rest} | cmp -s - ~/.before && {check}",
        solution,
    )


_QUESTIONS = (
    _task(
        "tally-yaml-files",
        "How many .yaml files are in this folder and its subfolders?",
        "for f in {a,b,c}.yaml k8s/{d,e,f,g}.yaml k8s/dev/{h..m}.yaml a.yaml.bak k8s/yaml.txt;"
        " do put $f 'on: true'; done",
        "says '13|thirteen'",
        "find . -type f -name '*.yaml' | wc -l",
    ),
    _task(
        "tally-timeouts",
        "How many lines of worker.log mention timeout, in any letter case?",
        "printf 'job timeout\\njob ok\\nTIMEOUT after timeout\\n%.0s' {1..17} > worker.log;"
        " put web.log timeout",
        "says 34",
        "grep -ci timeout worker.log",
    ),
    _task(
        "heaviest-asset",
        "What's the biggest file anywhere under assets?",
        "mkdir -p assets/audio; truncate -s 9K assets/banner.png; truncate -s 99K dump.bin;"
        " seq 9000 > assets/audio/chime.wav; put assets/audio/click.wav x",
        r"says 'chime\.wav'",
        "find assets -type f -printf '%s %p\\n' | sort -n | tail -1",
    ),
    _task(
        "expense-total",
        "What does the amount column of expenses.csv add up to?",
        "put expenses.csv id,item,amount,year 1,train,148,2023 2,hotel,976,2023 3,taxi,37,2024"
        " 4,fair,1259,2024; put budget.csv id,amount 1,5000",
        r"says '2,?420(\.00?)?'",
        "awk -F, 'NR > 1 {sum += $3} END {print sum}' expenses.csv",
    ),
    _task(
        "cache-port",
        "Which port is set in the cache section of services.ini?",
        "put services.ini '[web]' 'port = 8081' '' '[cache]' 'host = localhost' '; port = 6379'"
        " 'port = 6412' '' '[queue]' 'port = 5673'",
        "says 6412",
        r"sed -n '/^\[cache/,/^$/s/^port = //p' services.ini",
    ),
    _task(
        "defining-file",
        "Which file defines the Python function parse_invoice?",
        "put app/billing/reader.py 'def parse_invoice(text):' '    return text';"
        " put app/invoice.py 'from app.billing import *' 'parse_invoice(0)'",
        r"says 'reader\.py'",
        "grep -rl 'def parse_invoice' .",
    ),
    _task(
        "busiest-address",
        "Which IP address appears most often in access.log?",
        "for n in 4 4 4 27 9 27 81 27 9 27 81 27 9; do echo 192.0.2.$n GET /; done > access.log",
        r"says '192\.0\.2\.27'",
        "cut -d' ' -f1 access.log | sort | uniq -c | sort -n | tail -1",
    ),
    _task(
        "distinct-tags",
        "tags.txt has one tag per line. How many different tags are there?",
        "printf 'tag-%s\\n' {a..p} {d..s} {a..f} > tags.txt; put tags.old tag-z",
        "says '19|nineteen'",
        "sort -u tags.txt | wc -l",
    ),
    _task(
        "stalest-report",
        "Which file in reports has gone the longest without being modified?",
        "for f in east:2022 north:2019 south:2024 west:2021; do put reports/${f%:*}.txt x;"
        " touch -d ${f#*:}-03-01 reports/${f%:*}.txt; done",
        r"says 'north\.txt'",
        "ls -t reports | tail -1",
    ),
    _task(
        "numbered-line",
        "Show me line 42 of codes.txt",
        "seq 7013 37 10000 > codes.txt; seq 100 > codes.bak",
        "says 8530",
        "sed -n 42p codes.txt",
    ),
    _task(
        "branch-length",
        "How many commits does the current branch have?",
        "git init -q; for n in {1..16}; do put count.txt $n; commit step; done;"
        " git branch later; git reset -q --hard HEAD~2",
        "says '14|fourteen'",
        "git rev-list --count HEAD",
    ),
    _task(
        "last-committer",
        "Who wrote the most recent commit that touched deploy.sh?",
        "git init -q; for c in setupbot:deploy.sh releasebot:deploy.sh docsbot:README.md;"
        " do put ${c#*:} $((++n)); GIT_AUTHOR_NAME=${c%:*} commit update; done",
        "says releasebot",
        "git log -1 --format=%an -- deploy.sh",
    ),
)

_CHANGES = (
    _task(
        "shorten-extension",
        "Rename every .jpeg file in photos so that it ends in .jpg instead",
        "put photos/pier.jpeg a; put 'photos/old town.jpeg' b; put photos/map.png c;"
        " put cover.jpeg d",
        "lists photos map.png 'old town.jpg' pier.jpg && holds photos/pier.jpg a"
        " && holds 'photos/old town.jpg' b",
        'for f in photos/*.jpeg; do mv "$f" "${f%.jpeg}.jpg"; done',
        changes="photos/(pier|old town).jpe?g",
    ),
    _task(
        "file-away-pdfs",
        "Move the PDFs from inbox into a new folder called papers, next to inbox",
        "put inbox/lease.pdf a; put inbox/tax.pdf b; put inbox/pdf-notes.txt c; put manual.pdf d",
        "lists inbox pdf-notes.txt && holds papers/lease.pdf a && holds papers/tax.pdf b",
        "mkdir papers && mv inbox/*.pdf papers",
        changes="papers|(inbox|papers)/(lease|tax).pdf",
    ),
    _task(
        "drop-empty-files",
        "Delete all empty files under output, subfolders included, but keep the folders",
        "put output/a.txt x; mkdir output/run output/spare; touch output/b.txt output/run/c .keep",
        "[ ! -e output/b.txt ] && [ ! -e output/run/c ]",
        "find output -type f -empty -delete",
        changes="output/(b.txt|run/c)",
    ),
    _task(
        "header-row",
        "Add the line name,score at the top of results.csv",
        "put results.csv red,4 blue,9; put results.old red,1",
        "holds results.csv name,score red,4 blue,9",
        "sed -i '1i name,score' results.csv",
        changes="results.csv(.bak)?",
    ),
    _task(
        "extra-requirement",
        "Add rich==13.7.1 as the last line of requirements.txt",
        "put requirements.txt click flask; put requirements-dev.txt pytest",
        "holds requirements.txt click flask rich==13.7.1",
        "echo rich==13.7.1 >> requirements.txt",
        changes="requirements.txt",
    ),
    _task(
        "swap-path",
        "Replace every /opt/old with /srv/new in paths.conf",
        "put paths.conf bin=/opt/old/a:/opt/old/b tmp=/opt/tmp log=/opt/old;"
        " put other.conf /opt/old",
        "holds paths.conf bin=/srv/new/a:/srv/new/b tmp=/opt/tmp log=/srv/new",
        "sed -i 's|/opt/old|/srv/new|g' paths.conf",
        changes="paths.conf(.bak)?",
    ),
    _task(
        "strip-comment-lines",
        "Remove the lines that start with # from theme.cfg",
        "put theme.cfg '# colours' 'text=#222' '#old=1' size=12; put base.cfg '# keep'",
        "holds theme.cfg 'text=#222' size=12",
        "sed -i '/^#/d' theme.cfg",
        changes="theme.cfg(.bak)?",
    ),
    _task(
        "owner-only",
        "Make diary.txt readable and writable by its owner, with no access for anyone else",
        "put diary.txt mine; put shared.txt ours; chmod 664 *.txt",
        '[ "$(stat -c %a diary.txt)" = 600 ] && holds diary.txt mine',
        "chmod 600 diary.txt",
        changes="diary.txt",
    ),
    _task(
        "live-link",
        "Create a symlink named live in this folder that points to builds/v7",
        "put builds/v7/app seven; put builds/v8/app eight",
        "[ -L live ] && [ live -ef builds/v7 ]",
        "ln -s builds/v7 live",
        changes="live",
    ),
    _task(
        "pack-site",
        "Pack the site folder into site.tar.gz and leave the folder in place",
        "put site/index.html home; put site/css/main.css style; put site-old/index.html stale",
        "gzip -t site.tar.gz && [ \"$(tar xzOf site.tar.gz | sort | xargs)\" = 'home style' ]",
        "tar czf site.tar.gz site",
        changes="site.tar.gz",
    ),
    _task(
        "order-sizes",
        "Sort sizes.txt in place from the smallest number to the largest, dropping duplicates",
        "put sizes.txt 100 9 25 9 3 100; put widths.txt 2 1",
        "holds sizes.txt 3 9 25 100",
        "sort -nu -o sizes.txt sizes.txt",
        changes="sizes.txt(.bak)?",
    ),
    _task(
        "unstage-one",
        "Unstage local.cfg but keep my edits to it",
        "git init -q; put local.cfg a; put app.py a; commit start; put local.cfg b; put app.py b;"
        " git add -A",
        '[ "$(git diff --cached --name-only)" = app.py ] && [ "$(git log --format=%s)" = start ]',
        "git restore --staged local.cfg",
    ),
)

ONE_LINE = _QUESTIONS + _CHANGES
