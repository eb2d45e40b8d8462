"""python -m benchmarks.speed [--peers FOLDER]: print the table in docs/performance.md."""

import argparse
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed import agents, measures, report
from benchmarks.speed.agents import Agent
from benchmarks.speed.server import Server

_BASELINES = {
    "import prompt_toolkit": "from prompt_toolkit import PromptSession",
    "make a Client": "from google import genai; genai.Client()",
}


def one_round(own: Agent, peers: list[Agent], server: Server) -> Iterator[tuple[str, float]]:
    for name, code in _BASELINES.items():
        yield name, measures.whole_process(own, [sys.executable, "-c", code])[0]
    for flag in ("--help", "--version"):
        yield flag, measures.whole_process(own, [*own.window, flag])[0]
    for agent in (own, *peers):
        with measures.window(agent) as (_, seconds):
            yield f"{agent.name} prompt", seconds
        seconds, memory = measures.task(agent, server, 1)
        yield f"{agent.name} task", seconds
        yield f"{agent.name} memory", memory
        yield f"{agent.name} request", server.sizes[0]
        measures.task(agent, server, 15)
        yield f"{agent.name} step", measures.step_time(server, 10)
    yield "memory after 300", measures.task(own, server, 305)[1]
    yield "step 10", measures.step_time(server, 10)
    yield "step 300", measures.step_time(server, 300)
    yield "slowest key", measures.slowest_key(own)
    for size in (10_000, 100_000):
        yield f"stream {size}", measures.streaming(own, server, size)
    for events in (1_000, 10_000):
        yield f"resume {events}", measures.resuming(own, server, events)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="the folder that install-peers filled")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.peers and "LOOPBACK_ONLY" not in os.environ:
        # Peers may try to call home, so they get a network with nothing but loopback.
        sandbox = ["bwrap", "--unshare-net", "--dev-bind", "/", "/"]
        os.environ["LOOPBACK_ONLY"] = "1"
        os.execvp("bwrap", [*sandbox, sys.executable, "-m", "benchmarks.speed", *sys.argv[1:]])
    server = Server()
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        own = agents.devbuddy(Path(scratch), server.url)
        peers = []
        if arguments.peers:
            peers = agents.peers(arguments.peers.resolve(), Path(scratch), server.url)
        # Caches and compiled modules are filled before anything counts.
        for agent in (own, *peers):
            measures.task(agent, server, 1)
        for number in range(arguments.rounds):
            print(f"Round {number + 1} of {arguments.rounds}", file=sys.stderr)
            for name, value in one_round(own, peers, server):
                samples[name].append(value)
    medians = {name: statistics.median(values) for name, values in samples.items()}
    return report.show(medians, [agent.name for agent in (own, *peers)])


sys.exit(main())
