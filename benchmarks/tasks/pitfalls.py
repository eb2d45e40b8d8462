"""One-line tasks of the kinds on which a small model says DONE too soon. For tuning only."""

from benchmarks.tasks.task import Task

PITFALLS = [
    Task(
        "add-shebang",
        "Add #!/bin/sh to the beginning of run.sh",
        setup="put run.sh 'echo one' 'echo two'",
        check="holds run.sh '#!/bin/sh' 'echo one' 'echo two'",
        solution="sed -i '1i #!/bin/sh' run.sh",
    ),
    Task(
        "insert-in-the-middle",
        "In steps.txt, insert the line rinse after the line wash.",
        setup="put steps.txt soak wash dry",
        check="holds steps.txt soak wash rinse dry",
        solution="sed -i '/wash/a rinse' steps.txt",
    ),
    Task(
        "drop-blank-lines",
        "Remove the empty lines from poem.txt",
        setup="put poem.txt rose '' violet '' '' sugar",
        check="holds poem.txt rose violet sugar",
        solution="sed -i '/^$/d' poem.txt",
    ),
    Task(
        "upper-in-place",
        "Convert the text in motto.txt to upper case.",
        setup="put motto.txt 'slow and steady'",
        check="holds motto.txt 'SLOW AND STEADY'",
        solution=r"sed -i 's/.*/\U&/' motto.txt",
    ),
    Task(
        "sort-in-place",
        "Sort the numbers in scores.txt from high to low, in place.",
        setup="put scores.txt 9 100 25 3",
        check="holds scores.txt 100 25 9 3",
        solution="sort -rn -o scores.txt scores.txt",
    ),
    Task(
        "value-like-a-file",
        "Set the logfile in app.cfg to debug.log",
        setup="put app.cfg 'name: shop' 'logfile: out.log'",
        check="holds app.cfg 'name: shop' 'logfile: debug.log' && lists . app.cfg",
        solution="sed -i s/out.log/debug.log/ app.cfg",
    ),
    Task(
        "count-a-value",
        "How many requests were for index.html?",
        setup="{ seq -f '%g GET /index.html' 17; seq -f '%g GET /a.css' 9; } > access.log",
        check="says 17",
        solution="grep -c index.html access.log",
    ),
    Task(
        "column-to-file",
        "Save the emails from users.csv in emails.txt, without the header.",
        setup="put users.csv name,email,age ann,a@x.org,30 bo,b@x.org,41",
        check="holds emails.txt a@x.org b@x.org",
        solution="tail -n +2 users.csv | cut -d, -f2 > emails.txt",
    ),
    Task(
        "count-distinct",
        "How many different words are in tags.txt?",
        setup="for n in 1 2 3; do seq -f 'tag%g' 12; done > tags.txt",
        check="says 12",
        solution="sort -u tags.txt | wc -l",
    ),
    Task(
        "add-numbers",
        "Add up the numbers in costs.txt",
        setup="put costs.txt 137 268 49 1012 77",
        check="says '1,?543'",
        solution="awk '{s += $1} END {print s}' costs.txt",
    ),
    Task(
        "json-value",
        "Bump the version in package.json to 2.1.0",
        setup="""put package.json '{' '  "name": "kit",' '  "version": "2.0.3"' '}'""",
        check="""holds package.json '{' '  "name": "kit",' '  "version": "2.1.0"' '}'""",
        solution="sed -i s/2.0.3/2.1.0/ package.json",
    ),
    Task(
        "make-link",
        "Make a symbolic link called current that points to v2",
        setup="put v1/a a; put v2/a b",
        check="[ -L current ] && holds current/a b",
        solution="ln -s v2 current",
    ),
    Task(
        "count-in-tree",
        "How many .py files are there, including subfolders?",
        setup="mkdir -p a/b; touch {x,y}.py a/{p,q,r}.py a/b/{s,t}.py a/n.txt",
        check="says '7|seven'",
        solution="find . -name '*.py' | wc -l",
    ),
    Task(
        "comment-out",
        "Comment out the line that starts with listen in web.conf",
        setup="put web.conf 'root /srv' 'listen 80'",
        check="[ \"$(tr -d ' \\n' < web.conf)\" = 'root/srv#listen80' ]",
        solution="sed -i 's/^listen/#&/' web.conf",
    ),
]
