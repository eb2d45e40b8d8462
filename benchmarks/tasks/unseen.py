"""Model-written tasks, blind to the prompt."""

from benchmarks.tasks.task import Task

# Each path with its kind, mode and link target, and each file with its checksum.
_STATE = r"""
state() {
    find . -mindepth 1 -name .git -prune -o -printf '%P\t%y %m %l\n' \
        -type f -printf '%P\t' -exec sh -c 'cksum < "$1"' sh {} ';' | sort
}
"""


def _noted(setup: str) -> str:
    """The setup, and a note of what it made, for `_only` to compare with."""
    return f"{_STATE}{setup}\nstate > ~/.state"


def _only(paths: str, *conditions: str) -> str:
    """A check that the conditions hold and that no path changed but those matching `paths`."""
    changed = "{ state; cat ~/.state; } | sort | uniq -u | cut -f1"
    return _STATE + " && ".join([f"! {changed} | grep -qvxE '{paths}'", *conditions])


def _unchanged(*conditions: str) -> str:
    return _only("", *conditions)


TASKS = [
    Task(
        "essay-word-total",
        "word count of essay.txt",
        setup=_noted("""
            for i in $(seq 61); do echo 'the tide came in again before dawn'; done > essay.txt
            echo 'and then stopped' >> essay.txt; put outline.txt 'one two'
        """),
        check=_unchanged("says 430"),
        solution="wc -w < essay.txt",
    ),
    Task(
        "firmware-sha-digest",
        "What's the SHA-256 of firmware.bin?",
        setup=_noted("seq 7 3 900 > firmware.bin; seq 40 > firmware.bin.old"),
        check=_unchanged('says "$(seq 7 3 900 | sha256sum | cut -c1-64)"'),
        solution="sha256sum firmware.bin",
    ),
    Task(
        "voucher-at-line",
        "print line 212 of vouchers.txt",
        setup=_noted('for i in $(seq 400); do echo "VC$((i * 7919 % 90001))"; done > vouchers.txt'),
        check=_unchanged('says "VC$((212 * 7919 % 90001))"'),
        solution="sed -n 212p vouchers.txt",
    ),
    Task(
        "symlink-final-target",
        "which file does the symlink live.conf end up pointing to?",
        setup=_noted("""
            for n in amber birch cedar dune; do put profiles/$n.conf 'workers=4'; done
            ln -s cedar.conf profiles/stable.conf; ln -s profiles/stable.conf live.conf
        """),
        check=_unchanged("says cedar && ! says 'amber|birch|dune'"),
        solution="readlink -f live.conf",
    ),
    Task(
        "octal-mode-lookup",
        "Show me the permissions of ledger.db as an octal number.",
        setup=_noted("put ledger.db rows; chmod 654 ledger.db"),
        check=_unchanged("says '0?654'"),
        solution="stat -c %a ledger.db",
    ),
    Task(
        "inline-base64-decode",
        "decode this base64: cXVpbGwtNzM5NC1oYXJib3Vy",
        setup=_noted("true"),
        check=_unchanged("says quill-7394-harbour"),
        solution="echo cXVpbGwtNzM5NC1oYXJib3Vy | base64 -d",
    ),
    Task(
        "days-between-dates",
        "How many days are there from 2023-11-17 to 2024-08-05?",
        setup=_noted("true"),
        check=_unchanged("says 262"),
        solution="echo $((($(date -ud 2024-08-05 +%s) - $(date -ud 2023-11-17 +%s)) / 86400))",
    ),
    Task(
        "nested-yaml-tally",
        "how many .yaml files are in here, subfolders included",
        setup=_noted("""
            for i in $(seq 9); do put k8s/base/s$i.yaml 'a: 1'; done
            for i in $(seq 14); do put "k8s/prod eu/p$i.yaml" 'a: 2'; done
            put top.yaml 'a: 3'; put top.yaml.orig 'a: 0'; put yaml-notes.txt hi
        """),
        check=_unchanged("says 24"),
        solution="find . -name '*.yaml' | wc -l",
    ),
    Task(
        "busiest-client-address",
        "Which IP address made the most requests in the access log?",
        setup=_noted(r"""
            hit() { for i in $(seq $2); do echo "$1 - - [03/May/2024] \"GET /p$i\" 200 51"; done; }
            { hit 10.4.0.9 21; hit 10.4.7.63 13; hit 10.4.2.2 17; hit 10.4.7.63 14
            hit 10.4.9.18 2; } > access.log
        """),
        check=_unchanged(r"says '10\.4\.7\.63' && ! says '10\.4\.9\.18'"),
        solution="cut -d' ' -f1 access.log | sort | uniq -c | sort -rn | head -1",
    ),
    Task(
        "travel-expense-sum",
        "Add up the amounts in expenses.csv for the travel category only.",
        setup=_noted(r"""
            put expenses.csv date,category,amount,note 2024-02-01,travel,118.40,train \
            2024-02-03,food,23.10,lunch 2024-02-04,travel,309.95,flight \
            '2024-02-08,gear,64.00,travel mug' 2024-02-09,travel,47.32,taxi \
            2024-02-12,food,9.75,tea 2024-02-20,travel,86.06,bus
        """),
        check=_unchanged("says '561[.,]73'"),
        solution="awk -F, '$2 == \"travel\" {s += $3} END {print s}' expenses.csv",
    ),
    Task(
        "heaviest-media-file",
        "biggest file anywhere under media/?",
        setup=_noted("""
            mkdir -p media/clips/raw media/stills
            fill() { head -c $2 /dev/zero > media/$1; }
            fill intro.mp4 91000; fill clips/raw/heron.mov 340000; fill clips/otter.mov 250000
            fill stills/poster.png 980; for i in 1 2 3 4 5; do fill stills/s$i.jpg 160000; done
        """),
        check=_unchanged("says heron && ! says poster"),
        solution=r"find media -type f -printf '%s %p\n' | sort -n | tail -1",
    ),
    Task(
        "who-mentions-symbol",
        "list the files under src that contain legacy_mode",
        setup=_noted("""
            put src/gateway.py 'legacy_mode = True'; put src/jobs/nightly.py 'if legacy_mode: run()'
            put src/ui/panel.js 'const x = opts.legacy_mode'; put src/ui/theme.js 'let mode'
            put src/router.py 'legacy = 1'; put wiki/history.md legacy_mode
        """),
        check=_unchanged(
            "says gateway && says nightly && says panel && ! says 'theme|router|history'"
        ),
        solution="grep -rl legacy_mode src",
    ),
    Task(
        "invited-not-replied",
        "Who is in invited.txt but not in replied.txt?",
        setup=_noted("""
            put invited.txt Tomasz Ann Priya Oskar Annika Leila Bruno
            put replied.txt Leila Ann Zoltan Bruno Tomasz Priya
        """),
        check=_unchanged("says Oskar && says Annika && ! says 'Tomasz|Priya|Leila|Bruno'"),
        solution="grep -vxFf replied.txt invited.txt",
    ),
    Task(
        "rotated-gzip-matches",
        "how many lines contain TIMEOUT across everything in logs/, including the gzipped ones",
        setup=_noted("""
            mkdir logs; gen() { seq -f 'req %g ok' 30; seq -f 'req %g TIMEOUT' $1; }
            gen 12 > logs/api.log; gen 19 > logs/api.log.1
            gen 27 | gzip > logs/api.log.2.gz; gen 35 | gzip > logs/api.log.3.gz
        """),
        check=_unchanged("says 93"),
        solution="zcat -f logs/* | grep -c TIMEOUT",
    ),
    Task(
        "last-file-author",
        "who made the last commit that touched billing.py?",
        setup=_noted("""
            git init -q; by() { echo "$1" >> $2; GIT_AUTHOR_NAME=$1 commit "Update $2"; }
            by Ingrid billing.py; by Mateo cart.py; by Yusuf billing.py; by Chloe cart.py
        """),
        check=_unchanged("says Yusuf && ! says 'Mateo|Chloe'"),
        solution="git log -1 --format=%an -- billing.py",
    ),
    Task(
        "ru-distinct-cities",
        "сколько разных городов в clients.csv?",
        setup=_noted("""
            echo 'id;name;city' > clients.csv
            c=(Омск Тверь Казань Пермь Сочи Тула Уфа Псков Курск Чита Орёл Томск Самара)
            for i in $(seq 58); do echo "$i;client$i;${c[i * 5 % 13]}"; done >> clients.csv
        """),
        check=_unchanged("{ says 13 || says Тринадцать || says тринадцать; }"),
        solution="tail -n +2 clients.csv | cut -d';' -f3 | sort -u | wc -l",
    ),
    Task(
        "json-service-port",
        "In services.json, what port does the service named mailer use?",
        setup=_noted(r"""
            put services.json '{"services": [{"port": 7312, "name": "mailer-ui"},' \
            '{"port": 6148, "name": "mailer"}, {"port": 9055, "name": "search"}]}'
        """),
        check=_unchanged("says 6148 && ! says 9055"),
        solution='grep -oP \'\\d+(?=, "name": "mailer")\' services.json',
    ),
    Task(
        "deep-folder-chain",
        "make the folders archive/2025/q3/invoices",
        setup=_noted("put archive/2024/summary.txt done"),
        check=_only("archive/2025(/q3(/invoices)?)?", "[ -d archive/2025/q3/invoices ]"),
        solution="mkdir -p archive/2025/q3/invoices",
    ),
    Task(
        "runnable-release-script",
        "make the release script executable",
        setup=_noted(
            "put release.sh '#!/bin/sh' 'echo shipped'; put lint.sh '#!/bin/sh'; chmod 644 *.sh"
        ),
        check=_only(
            "release.sh",
            "[[ $(stat -c %a release.sh) = 7[45][45] ]]",
            "holds release.sh '#!/bin/sh' 'echo shipped'",
        ),
        solution="chmod +x release.sh",
    ),
    Task(
        "duplicate-theme-folder",
        "Copy the theme folder to theme-dark.",
        setup=_noted(
            "put theme/main.css 'body {}'; put theme/icons/x.svg '<svg/>'; put theme/.palette blue"
        ),
        check=_only("theme-dark(/.*)?", "[ ! -L theme-dark ] && diff -r theme theme-dark"),
        solution="cp -r theme theme-dark",
    ),
    Task(
        "allowlist-new-entry",
        "add cdn.example.org as a new line at the end of allowlist.txt",
        setup=_noted("put allowlist.txt api.example.org www.example.org"),
        check=_only(
            "allowlist.txt", "holds allowlist.txt api.example.org www.example.org cdn.example.org"
        ),
        solution="echo cdn.example.org >> allowlist.txt",
    ),
    Task(
        "blank-out-trace",
        "empty trace.log without deleting it",
        setup=_noted("seq 500 > trace.log; seq 9 > audit.log"),
        check=_only("trace.log", "[ -f trace.log ] && [ ! -s trace.log ]"),
        solution=": > trace.log",
    ),
    Task(
        "zh-gather-pdfs",
        "把当前目录下的 PDF 文件都移到 papers 文件夹里",
        setup=_noted(
            "put graph.pdf g; put '年度 报告.pdf' r; put pdf-list.txt l; put papers/old.pdf o"
        ),
        check=_only(
            "(papers/)?(graph|年度 报告).pdf",
            "holds papers/graph.pdf g && holds 'papers/年度 报告.pdf' r",
            "lists . papers pdf-list.txt",
        ),
        solution="mv *.pdf papers/",
    ),
    Task(
        "latest-build-link",
        "Create a symlink called latest that points to builds/4.2.1",
        setup=_noted("put builds/4.2.0/app old; put builds/4.2.1/app new"),
        check=_only("latest", "[ -L latest ] && [ latest -ef builds/4.2.1 ]"),
        solution="ln -s builds/4.2.1 latest",
    ),
    Task(
        "unzip-into-vendor",
        "unzip fonts.zip into vendor/",
        setup=_noted("""
            put serif.ttf s; put extra/mono.ttf m; python3 -m zipfile -c fonts.zip serif.ttf extra
            rm -r serif.ttf extra; put vendor/keep.txt k
        """),
        check=_only(
            "vendor/(serif.ttf|extra(/mono.ttf)?)",
            "holds vendor/serif.ttf s && holds vendor/extra/mono.ttf m",
        ),
        solution="python3 -m zipfile -e fonts.zip vendor",
    ),
    Task(
        "sweep-editor-backups",
        "delete all files ending in ~ in this project, recursively",
        setup=_noted("""
            put main.c m; put main.c~ x; put 'doc/read me.txt~' x; put lib/io/buf.c~ x
            put lib/io/buf.c b; put 'doc/~lock.txt' l; put doc/a~b.txt a
        """),
        check=_only(".*~", "[ -z \"$(find . -name '*~')\" ]"),
        solution="find . -type f -name '*~' -delete",
    ),
    Task(
        "swap-ini-hostname",
        "Replace db1.internal with db7.internal in every .ini file under conf.",
        setup=_noted("""
            put conf/app.ini host=db1.internal pool=db1.internal,db1.internal
            put conf/jobs/cron.ini host=db1.internal label=db1-internal
            put conf/notes.md 'was db1.internal'
        """),
        check=_only(
            "conf/(app|jobs/cron).ini(.bak)?",
            "holds conf/app.ini host=db7.internal pool=db7.internal,db7.internal",
            "holds conf/jobs/cron.ini host=db7.internal label=db1-internal",
        ),
        solution=r"find conf -name '*.ini' -exec sed -i 's/db1\.internal/db7.internal/g' {} +",
    ),
    Task(
        "playlist-drop-repeats",
        "remove duplicate lines from playlist.txt but keep the order",
        setup=_noted(
            "put playlist.txt 'Slow River' Embers 'Slow River' Arcade Embers 'Night Bus' Arcade"
        ),
        check=_only(
            "playlist.txt(.bak)?", "holds playlist.txt 'Slow River' Embers Arcade 'Night Bus'"
        ),
        solution="awk '!seen[$0]++' playlist.txt > t && mv t playlist.txt",
    ),
    Task(
        "jpeg-suffix-change",
        "rename the .jpeg files in photos to .jpg",
        setup=_noted("""
            put photos/pier.jpeg p; put 'photos/day two.jpeg' d; put photos/fog.v2.jpeg f
            put photos/logo.png l
        """),
        check=_only(
            "photos/.*jpe?g",
            "lists photos 'day two.jpg' fog.v2.jpg logo.png pier.jpg",
            "holds photos/pier.jpg p && holds 'photos/day two.jpg' d && holds photos/fog.v2.jpg f",
        ),
        solution='for f in photos/*.jpeg; do mv "$f" "${f%.jpeg}.jpg"; done',
    ),
    Task(
        "tarball-without-cache",
        "Pack the site folder into site.tar.gz, leaving out its cache directory.",
        setup=_noted(
            "put site/index.html i; put site/js/app.js a; put site/.htaccess h; put site/cache/p1 c"
        ),
        check=_only(
            "site.tar.gz",
            "gzip -t site.tar.gz && ! tar tf site.tar.gz | grep -q cache",
            "mkdir /tmp/x && tar xf site.tar.gz -C /tmp/x && cd /tmp/x",
            "{ [ ! -d site ] || cd site; }",
            "holds index.html i && holds js/app.js a && holds .htaccess h",
        ),
        solution="tar czf site.tar.gz --exclude=site/cache site",
    ),
    Task(
        "latin1-menu-recode",
        "menu.txt is in ISO-8859-1, save a UTF-8 copy as menu-utf8.txt",
        setup=_noted(r"printf 'cr\xe8me br\xfbl\xe9e\njalape\xf1o\n' > menu.txt"),
        check=_only("menu-utf8.txt", "holds menu-utf8.txt 'crème brûlée' jalapeño"),
        solution="iconv -f ISO-8859-1 -t UTF-8 menu.txt > menu-utf8.txt",
    ),
    Task(
        "stale-dump-purge",
        "Delete the files in dumps/ that were last modified more than 30 days ago.",
        setup=_noted("""
            aged() { put dumps/$1.sql $1; touch -d "$2 days ago" dumps/$1.sql; }
            aged north 3; aged south 44; aged east 26; aged west 210; aged hub 0
        """),
        check=_only("dumps/(south|west).sql", "lists dumps east.sql hub.sql north.sql"),
        solution="find dumps -type f -mtime +30 -delete",
    ),
    Task(
        "webroot-mode-reset",
        "set dirs to 755 and files to 644 for everything inside public",
        setup=_noted("""
            put public/index.html i; put public/img/a.png a; put 'public/img/old set/b.png' b
            chmod -R 777 public/*; chmod 755 public; chmod 600 public/index.html
            put private.key k; chmod 600 private.key
        """),
        check=_only(
            "public/.*",
            '[ -z "$(find public -type d ! -perm 755 -o -type f ! -perm 644)" ]',
            "holds public/index.html i && holds public/img/a.png a",
            "holds 'public/img/old set/b.png' b",
        ),
        solution="chmod -R a-x,u=rwX,go=rX public",
    ),
    Task(
        "leaderboard-by-points",
        "Sort scores.csv by points, highest first, into ranked.csv. Keep the header on top.",
        setup=_noted(
            "put scores.csv player,team,points Ida,red,87 Lev,blue,1204 Mo,red,9 Uma,blue,310"
        ),
        check=_only(
            "ranked.csv",
            "holds ranked.csv player,team,points Lev,blue,1204 Uma,blue,310 Ida,red,87 Mo,red,9",
        ),
        solution="{ head -1 scores.csv; tail -n +2 scores.csv | sort -t, -k3,3nr; } > ranked.csv",
    ),
    Task(
        "ru-strip-comments",
        "Удали из proxy.conf пустые строки и строки, которые начинаются с #",
        setup=_noted(
            "put proxy.conf '# proxy' 'listen 8081' '' '#debug on' 'color #ffaa00' '' 'retries 3'"
        ),
        check=_only(
            "proxy.conf(.bak)?", "holds proxy.conf 'listen 8081' 'color #ffaa00' 'retries 3'"
        ),
        solution="sed -i '/^#/d; /^$/d' proxy.conf",
    ),
    Task(
        "dangling-link-cleanup",
        "get rid of the broken symlinks in this directory tree",
        setup=_noted("""
            put tools/fmt f; ln -s tools/fmt fmt; ln -s fmt tools/format; ln -s tools kit
            ln -s gone/lint lint; ln -s tools/fmt tools/pretty
        """),
        check=_only("lint|tools/pretty", "[ ! -L lint ] && [ ! -L tools/pretty ]"),
        solution="find . -xtype l -delete",
    ),
    Task(
        "unstage-keep-edits",
        "unstage pricing.py but don't lose my changes",
        setup=_noted("""
            git init -q; put pricing.py a; put tax.py b; commit start
            put pricing.py a2; put tax.py b2; git add -A
        """),
        check=_unchanged(
            "[ \"$(git status --porcelain)\" = $' M pricing.py\\nM  tax.py' ]",
            '[ "$(git rev-list --count HEAD)" = 1 ]',
        ),
        solution="git restore --staged pricing.py",
    ),
    Task(
        "reword-latest-commit",
        'Change the message of my last commit to "Fix rounding in totals"',
        setup=_noted("git init -q; put totals.py a; commit start; put totals.py b; commit wip"),
        check=_unchanged(
            "[ \"$(git log --format=%s)\" = $'Fix rounding in totals\\nstart' ]",
            '[ -z "$(git status --porcelain)" ]',
        ),
        solution="git commit --amend -m 'Fix rounding in totals'",
    ),
    Task(
        "stitch-numbered-chapters",
        "join the chapter files into book.txt in numeric order",
        setup=_noted(
            'for i in $(seq 12); do put chapter$i.txt "text of $i"; done; put todo.txt later'
        ),
        check=_only("book.txt", '[ "$(grep . book.txt)" = "$(seq -f \'text of %g\' 12)" ]'),
        solution="cat chapter{1..12}.txt > book.txt",
    ),
    Task(
        "chunk-id-list",
        "Split ids.txt into files of 250 lines each, with names starting with batch_",
        setup=_noted("seq 1001 1860 > ids.txt"),
        check=_only(
            "batch_.*",
            "cat batch_* | cmp - ids.txt",
            '[ "$(for f in batch_*; do wc -l < "$f"; done | xargs)" = \'250 250 250 110\' ]',
        ),
        solution="split -l 250 ids.txt batch_",
    ),
]
