"""The cost of a workflow step, on chains of scripts that do nothing.

python -m benchmarks.workflow [PATH_TO_DONNA]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


def seconds(command: list[str], length: int) -> float:
    """One whole run in a new project, checked to have taken every step."""
    with tempfile.TemporaryDirectory() as home:
        project = Path(home, "project")
        (project / "workflows").mkdir(parents=True)
        (project / "donna.toml").write_text("version = 1\n")
        steps = "".join(STEP.format(number=n, following=n + 1) for n in range(length))
        (project / "workflows/chain.donna.md").write_text(
            f"# Chain\n{steps}{END.format(length=length)}"
        )
        environment = {"HOME": home, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        began = time.perf_counter()
        subprocess.run(command, cwd=project, env=environment, check=True, capture_output=True)
        took = time.perf_counter() - began
        assert Path(home, "trace").read_text().split() == [str(n) for n in range(length)]
        return took


def measure(name: str, command: list[str]) -> dict[int, float]:
    """Milliseconds for each step beyond the first, so that start-up does not count."""
    totals = {}
    for length in LENGTHS:
        times = [seconds(command, length)]
        while len(times) < REPEATS and times[0] < PATIENCE:
            times.append(seconds(command, length))
        totals[length] = statistics.median(times)
    costs = {n: 1000 * (totals[n] - totals[1]) / (n - 1) for n in LENGTHS[1:]}
    rows = (f"{n} steps {totals[n]:.2f} s ({cost:.1f} ms a step)" for n, cost in costs.items())
    print(f"{name:9} 1 step {totals[1]:.2f} s, {', '.join(rows)}", flush=True)
    return costs


def main() -> int:
    run = ["run", "@/workflows/chain.donna.md"]
    ours = measure("devbuddy", [sys.executable, "-m", "devbuddy", "workflow", *run, "--yes"])
    growth = ours[500] / ours[50]
    print(f"A step of the long chain costs {growth:.2f} times one of the short (linear is 1).")
    met = growth < 1.5
    if sys.argv[1:]:
        theirs = measure("Donna", [os.path.abspath(sys.argv[1]), *run])
        for length, cost in ours.items():
            print(f"{length} steps: {cost / theirs[length]:.1%} of Donna's (target: at most 25%)")
            met = met and cost <= theirs[length] / 4
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
