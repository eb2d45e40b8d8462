"""Whether "can be undone" is ever false, over generated commands.

Run as `python -m benchmarks.undo_labels [CASES [FIRST_SEED]]`, best in a sandbox.
"""

import sys
from collections import Counter

from tests.support.undo_cases import run_case


def main(count: int = 10_000, first: int = 0) -> bool:
    counts: Counter[str] = Counter()
    for seed in range(first, first + count):
        case = run_case(seed)
        counts["cases"] += 1
        counts["said that they can be undone"] += case.label == "can be undone"
        counts["of those changed something"] += case.changed
        counts["were not exact"] += bool(case.fault)
        if case.fault:
            print(f"seed {seed}: {case.command}\n  {case.fault}", flush=True)
        if counts["cases"] % 500 == 0 or counts["cases"] == count:
            print(", ".join(f"{number:,} {what}" for what, number in counts.items()), flush=True)
    return not counts["were not exact"]


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
