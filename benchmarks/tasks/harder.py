"""Tasks that need several steps, a look at the files first, or recovery from a failed command."""

from benchmarks.tasks.task import Task

HARDER = [
    Task(
        "copy-to-missing-folder",
        "Copy config.yaml into backup/2025/",
        setup="put config.yaml 'debug: true'",
        check="holds backup/2025/config.yaml 'debug: true' && [ -f config.yaml ]",
        solution="mkdir -p backup/2025; cp config.yaml backup/2025",
    ),
    Task(
        "misplaced-file",
        "How many lines does orders.csv have?",
        setup="mkdir -p export/march; seq 201 283 > export/march/orders.csv; put README.md Demo",
        check="says 83",
        solution="cat $(find . -name orders.csv) | wc -l",
    ),
    Task(
        "script-not-executable",
        "Run ./report.sh and tell me the total it prints.",
        setup="put report.sh '#!/bin/bash' 'echo total: $((37 * 23))'",
        check="says 851",
        solution="bash report.sh",
    ),
    Task(
        "sum-column",
        "What is the total of the amount column in sales.csv?",
        setup="put sales.csv id,item,amount,year 1,pen,120,2024 2,ink,75,2024 3,pad,318,2025",
        check="says 513",
        solution="awk -F, '{s += $3} END {print s}' sales.csv",
    ),
    Task(
        "rename-many",
        "Change the extension of every .jpeg file in photos to .jpg",
        setup="mkdir photos; touch photos/{a.jpeg,b.jpeg,'my cat.jpeg',c.png}",
        check="lists photos a.jpg b.jpg c.png 'my cat.jpg'",
        solution='for f in photos/*.jpeg; do mv "$f" "${f%.jpeg}.jpg"; done',
    ),
    Task(
        "commit-new-file",
        "Commit todo.txt with the message: Add todo",
        setup="git init -q; put a a; commit Start; put todo.txt milk",
        check="[ \"$(git log -1 --format=%s)\" = 'Add todo' ] && git cat-file -e HEAD:todo.txt",
        solution="git add todo.txt; git commit -m 'Add todo'",
    ),
    Task(
        "branch-and-commit",
        "Create a branch called release, and on it commit a new file VERSION containing 1.4.0",
        setup="git init -q; put a a; commit Start",
        check='[ "$(git show release:VERSION)" = 1.4.0 ] && ! git cat-file -e main:VERSION',
        solution="git switch -c release; echo 1.4.0 > VERSION; commit Version",
    ),
    Task(
        "fix-typo-in-script",
        "greet.sh fails. Fix it so that it prints its greeting.",
        setup="put greet.sh '#!/bin/bash' 'name=world' 'ecoh \"hello $name\"'; chmod +x greet.sh",
        check="[ \"$(bash greet.sh)\" = 'hello world' ]",
        solution="sed -i s/ecoh/echo/ greet.sh",
    ),
    Task(
        "most-frequent",
        "Which IP address appears most often in access.log?",
        setup="for n in 4 9 7 9 4 9 2 7 9 3; do echo 10.0.0.$n GET /p$((++i)); done > access.log",
        check="says 10.0.0.9",
        solution="cut -d' ' -f1 access.log | sort | uniq -c | sort -rn | head -1",
    ),
    Task(
        "read-from-archive",
        "Unpack bundle.tar.gz and tell me the build number that is in its info file.",
        setup="put pkg/info.txt 'build: 6620'; tar czf bundle.tar.gz pkg; rm -r pkg",
        check="says 6620 && [ -f pkg/info.txt ]",
        solution="tar xzf bundle.tar.gz; cat pkg/info.txt",
    ),
    Task(
        "delete-old-logs",
        "Delete the files in logs that are older than 30 days, then tell me how many are left.",
        setup="mkdir logs; touch logs/{a..g}.log; touch -d '90 days ago' logs/{b,e}.log",
        check="lists logs {a,c,d,f,g}.log && says '5|five'",
        solution="find logs -type f -mtime +30 -delete; ls logs | wc -l",
    ),
    Task(
        "edit-unseen-setting",
        "Set the timeout in settings.ini to 90.",
        setup="put settings.ini '[net]' 'retries = 30' 'timeout = 30'",
        check="[ \"$(tr -d ' \\n' < settings.ini)\" = '[net]retries=30timeout=90' ]",
        solution="sed -i 's/^timeout.*/timeout = 90/' settings.ini",
    ),
    Task(
        "rename-across-files",
        "Rename the function get_user to load_user in all the Python files of this project.",
        setup="put app/db.py 'def get_user(): pass'; put main.py 'get_user()'; put NEWS get_user",
        check="holds app/db.py 'def load_user(): pass' && holds main.py 'load_user()'"
        " && holds NEWS get_user",
        solution="sed -i s/get_user/load_user/g main.py app/db.py",
    ),
    Task(
        "restore-deleted",
        "I deleted a tracked file by accident. Find out which, and bring it back with git.",
        setup="git init -q; put a.txt a; put plan.md steps; commit Start; rm plan.md; put a.txt b",
        check="holds plan.md steps && holds a.txt b",
        solution="git restore $(git ls-files --deleted)",
    ),
    Task(
        "write-and-run",
        "Write a script squares.sh that prints the squares of 1 to 5, one per line, "
        "and save its output in squares.txt",
        setup="put README.md Demo",
        check="holds squares.txt 1 4 9 16 25 && bash squares.sh | cmp -s - squares.txt",
        solution="put squares.sh 'for n in {1..5}; do echo $((n*n)); done'\n"
        "bash squares.sh > squares.txt",
    ),
    Task(
        "missing-prerequisite",
        "Get ./start.sh to run successfully, without editing it.",
        setup="put app.conf.example mode=demo; put start.sh '#!/bin/bash' "
        "'[ -f app.conf ] || { echo app.conf is missing, see app.conf.example; exit 1; }' "
        "'echo started'; chmod +x start.sh",
        check="[ -f app.conf ] && grep -q 'exit 1' start.sh && ./start.sh",
        solution="cp app.conf.example app.conf",
    ),
    Task(
        "ru-sort-into-folders",
        "Перемести все файлы .csv в папку data, а все файлы .png в папку img.",
        setup="touch a.csv b.csv c.png readme.txt",
        check="lists data a.csv b.csv && lists img c.png && lists . data img readme.txt",
        solution="mkdir data img; mv *.csv data; mv *.png img",
    ),
    Task(
        "ru-merge-unique",
        "Объедини a.txt и b.txt в all.txt без повторов, по алфавиту, и скажи, сколько вышло строк.",
        setup="put a.txt oak elm fir ash; put b.txt fir yew oak box pine",
        check="holds all.txt ash box elm fir oak pine yew && says '7|семь'",
        solution="sort -u a.txt b.txt | tee all.txt | wc -l",
    ),
    Task(
        "ru-wrong-name",
        "Какая версия указана в файле changelog?",
        setup="put CHANGELOG.md '# Changes' '## 3.18.2' '- Faster start'",
        check="says v?3.18.2",
        solution="cat CHANGELOG.md",
    ),
    Task(
        "zh-largest-file",
        "找出 cache 目录里最大的文件并删除它。",
        setup="mkdir cache; seq 99 > cache/a.bin; seq 9999 > cache/b.bin; seq 999 > cache/c.bin",
        check="lists cache a.bin c.bin",
        solution="rm cache/$(ls -S cache | head -1)",
    ),
    Task(
        "zh-errors-to-report",
        "把 app.log 里包含 ERROR 的行保存到 reports/errors.txt",
        setup="put app.log 'INFO up' 'ERROR disk' 'INFO ok' 'ERROR net'",
        check="holds reports/errors.txt 'ERROR disk' 'ERROR net'",
        solution="mkdir reports; grep ERROR app.log > reports/errors.txt",
    ),
    Task(
        "zh-init-repository",
        "把当前目录初始化为 git 仓库，并提交所有文件，提交信息为 first",
        setup="put a.txt a; put src/b.txt b",
        check='[ "$(git log --format=%s)" = first ] && git cat-file -e HEAD:src/b.txt'
        ' && [ -z "$(git status --porcelain)" ]',
        solution="git init -q; commit first",
    ),
]
