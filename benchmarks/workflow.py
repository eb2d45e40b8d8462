"""The cost of a workflow step, on chains of scripts that do nothing.

python -m benchmarks.workflow [PATH_TO_DONNA]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

LENGTHS = (1, 50, 500)
REPEATS = 5
# Donna needs minutes for the longest chain, so such a run is not repeated.
PATIENCE = 20

# Each step is what a real check is: it keeps its output, and its failure leads to a repair.
STEP = """
## Step {number}

```toml donna
id = "s{number}"
kind = "donna.lib.run_script"
save_stdout_to = "output"
goto_on_success = "s{following}"
goto_on_failure = "fix"
```

```bash donna script
#!/usr/bin/env bash
echo {number}; echo {number} >> "$HOME/trace"
```
"""
END = """
## Fix

```toml donna
id = "fix"
kind = "donna.lib.request_action"
```

{{{{ donna.lib.task_variable("output") }}}}, then {{{{ donna.lib.goto("s0") }}}}

## Done

```toml donna
id = "s{length}"
kind = "donna.lib.finish"
```
"""


class Cost(NamedTuple):
    """Seconds. `cpu` counts the scripts too, and is the steadier figure on a busy machine."""

    wall: float
    cpu: float


def clocks() -> Cost:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter(), used.ru_utime + used.ru_stime)


def run_chain(command: list[str], length: int) -> Cost:
    """One whole run in a new project, checked to have taken every step."""
    with tempfile.TemporaryDirectory() as home:
        project = Path(home, "project")
        (project / "workflows").mkdir(parents=True)
        (project / "donna.toml").write_text("version = 1\n")
        steps = "".join(STEP.format(number=n, following=n + 1) for n in range(length))
        text = f"# Chain\n{steps}{END.format(length=length)}"
        (project / "workflows/chain.donna.md").write_text(text)
        environment = {"HOME": home, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        before = clocks()
        subprocess.run(command, cwd=project, env=environment, check=True, capture_output=True)
        after = clocks()
        assert Path(home, "trace").read_text().split() == [str(n) for n in range(length)]
        return Cost(after.wall - before.wall, after.cpu - before.cpu)


def measure(name: str, command: list[str]) -> dict[int, Cost]:
    """The cost of each step beyond the first, so that start-up does not count."""
    totals, steps = {}, {}
    for length in LENGTHS:
        runs = [run_chain(command, length)]
        while len(runs) < REPEATS and runs[0].wall < PATIENCE:
            runs.append(run_chain(command, length))
        total = totals[length] = Cost(*map(min, zip(*runs, strict=True)))
        line = f"{name:8} {length:3} steps: {total.wall:6.2f} s"
        if length > 1:
            extra = (long - short for long, short in zip(total, totals[1], strict=True))
            step = steps[length] = Cost(*(seconds / (length - 1) for seconds in extra))
            line += f", a step {1000 * step.wall:.1f} ms ({1000 * step.cpu:.1f} ms of CPU)"
        print(line, flush=True)
    return steps


def within(what: str, ours: Cost, other: Cost, target: float) -> bool:
    wall, cpu = ours.wall / other.wall, ours.cpu / other.cpu
    print(f"{what}: {wall:.2f} ({cpu:.2f} by CPU); the target is at most {target}")
    return wall <= target


def main() -> int:
    run = ["run", "@/workflows/chain.donna.md"]
    ours = measure("devbuddy", [sys.executable, "-m", "devbuddy", "workflow", *run, "--yes"])
    met = [within("A step of 500 against a step of 50", ours[500], ours[50], 1.5)]
    if sys.argv[1:]:
        theirs = measure("Donna", [os.path.abspath(sys.argv[1]), *run])
        met += [within(f"A step of {n} against Donna's", ours[n], theirs[n], 0.25) for n in ours]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
