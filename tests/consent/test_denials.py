import pytest

from devbuddy.consent.rules import prefix_rule

CASES = {
    "rm data/prod.db": {
        "denied": "cd data && rm prod.db; rm ./data//prod.db; rm -f data/*.db; rm link/prod.db; "
        "cd src && rm ../data/prod.db; rm ~/shop/data/prod.db",
        "asks": "rm -rf data; rm -r .; unlink data/prod.db; find data -delete; rm DATA/prod.db; "
        'cd "$x" && rm prod.db; git rm data/prod.db; ls | xargs unlink',
        "runs": "rm prod.db; rm data/test.db; rm -rf src; cat data/prod.db; rm -r dat",
    },
    "git push origin main": {
        "denied": "git push origin HEAD:main; git push -f origin +main; git push origin :main; "
        "git push origin a:refs/heads/main; git -C src push -u origin dev main",
        "asks": "git push; git push origin; git push origin HEAD; git push --all origin; "
        "git push host:shop main; git push origin 'refs/heads/*'",
        "runs": "git push origin dev; git push origin main:dev; git push fork main; git pull",
    },
    "pip install": {
        "denied": "pip3 install a; pip3.12 -q install a; python3 -m pip install a; "
        "uv pip install a; python -mpip install a; .venv/bin/pip install a",
        "asks": "uv run pip3 install a; python -I -m pip install a",
        "runs": "pip3 list; python -m pip show a; npm install",
    },
    "pip3 install requests": {
        "denied": "pip install requests",
        "asks": "pip install requests==2.0; pip install 'Requests[socks]'",
        "runs": "pip install requests-mock",
    },
    "npm install": {
        "denied": "npm i; npm add a; npm ci",
        "asks": "npm --prefix src i a",
        "runs": "npm test; npm init",
    },
    "npm i": {"denied": "npm install a"},
    "npm test": {"denied": "npm t; npm run test", "runs": "npm run build"},
    "npm run deploy": {"denied": "npm run-script deploy", "runs": "npm run build"},
    "yarn install": {"denied": "yarn", "runs": "yarn test"},
    "yarn": {"denied": "yarn; yarn test"},
    "docker compose down": {"denied": "docker-compose -f a down", "runs": "docker-compose up"},
    "docker-compose": {"denied": "docker compose up", "runs": "docker ps"},
    "docker rm": {"denied": "docker container rm a; docker container remove a"},
    "pytest": {"denied": "python3 -m pytest; py.test"},
    "python": {"denied": "python3.12 a.py; python3 -m pytest"},
    "apt-get install": {"denied": "sudo apt install a"},
}


@pytest.mark.parametrize("rule", CASES)
def test_a_deny_rule_holds_in_other_spellings(rule, trial, repository):
    for folder in ("data", "src"):
        (repository / folder).mkdir()
    (repository / "data/prod.db").touch()
    (repository / "link").symlink_to("data")
    trial.gate.rules.add(prefix_rule("deny", rule), "run")
    trial.gate.mode = "all"
    right = {text: outcome for outcome, texts in CASES[rule].items() for text in texts.split("; ")}
    assert {command: trial(command) for command in right} == right


def test_a_rules_path_holds_after_the_shell_has_moved(trial, project):
    (project / "data").mkdir()
    trial.gate.rules.add(prefix_rule("deny", "rm data/prod.db"), "run")
    assert trial("rm prod.db", folder=project / "data") == "denied"
