"""How each agent is started, in a scratch home and a small project."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TASK = "list the files"


@dataclass(frozen=True)
class Agent:
    """`prompt` is what its window shows once it is ready."""

    name: str
    window: list[str]
    prompt: str
    task: list[str]
    folder: Path
    environment: dict[str, str]


def devbuddy(scratch: Path, url: str) -> Agent:
    program = str(Path(sys.executable).with_name("devbuddy"))
    folder, environment = _home(scratch / "devbuddy", url)
    return Agent("devbuddy", [program], ">", [program, "--yes", "-p", TASK], folder, environment)


def peers(installed: Path, scratch: Path, url: str) -> list[Agent]:
    return [make(installed, scratch, url) for make in (_shell_gpt, _mini_swe_agent, _gemini_cli)]


def _shell_gpt(installed: Path, scratch: Path, url: str) -> Agent:
    program = str(installed / "shell-gpt/bin/sgpt")
    folder, environment = _home(scratch / "shell-gpt", url)
    environment["API_BASE_URL"] = f"{url}/v1"
    subprocess.run(
        [program, "--install-functions"], env=environment, capture_output=True, check=True
    )
    window, task = [program, "--repl", "temp"], [program, "--no-cache", TASK]
    return Agent("shell-gpt", window, ">>>", task, folder, environment)


def _mini_swe_agent(installed: Path, scratch: Path, url: str) -> Agent:
    window = [str(installed / "mini-swe-agent/bin/mini"), "-m", "openai/scripted"]
    folder, environment = _home(scratch / "mini-swe-agent", url)
    environment |= {
        "OPENAI_API_BASE": f"{url}/v1",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    task = [*window, "-y", "--exit-immediately", "-t", TASK]
    return Agent("mini-swe-agent", window, "Submit message", task, folder, environment)


def _gemini_cli(installed: Path, scratch: Path, url: str) -> Agent:
    window = [str(installed / "gemini-cli/node_modules/.bin/gemini"), "-m", "gemini-3.8-flash"]
    folder, environment = _home(scratch / "gemini-cli", url)
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (own := folder.parent / ".gemini").mkdir()
    (own / "settings.json").write_text(json.dumps(settings))
    (own / "trustedFolders.json").write_text(json.dumps({str(folder): "TRUST_FOLDER"}))
    task = [*window, "--yolo", "-p", TASK]
    return Agent("Gemini CLI", window, "Type your message", task, folder, environment)


def _home(home: Path, url: str) -> tuple[Path, dict[str, str]]:
    folder = home / "project"
    folder.mkdir(parents=True)
    for number in range(20):
        (folder / f"module{number}.py").write_text(f"value = {number}\n" * 50)
    return folder, {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "SHELL": "/bin/bash",
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "GEMINI_API_KEY": "scripted-key",
        "OPENAI_API_KEY": "scripted-key",
        "GOOGLE_GEMINI_BASE_URL": url,
    }
