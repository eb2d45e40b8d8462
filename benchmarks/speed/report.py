"""The medians as two Markdown tables: the agents side by side, and devbuddy's targets."""

from collections.abc import Iterator


def show(medians: dict[str, float], names: list[str]) -> int:
    print("| Agent | To the prompt | One task | One step | Memory | First request |")
    print("|---|---|---|---|---|---|")
    for name in names:
        times = (_time(medians[f"{name} {what}"]) for what in ("prompt", "task", "step"))
        memory, request = medians[f"{name} memory"], medians[f"{name} request"]
        print(f"| {name} | {' | '.join(times)} | {memory:.0f} MiB | {request:,.0f} bytes |")
    print("\n| Measure | Result | At most | Met |\n|---|---|---|---|")
    missed = 0
    for what, value, limit, form in _targets(medians, names[1:]):
        missed += value > limit
        met = "**no**" if value > limit else "yes"
        print(f"| {what} | {form.format(value)} | {form.format(limit)} | {met} |")
    return 1 if missed else 0


def _targets(m: dict[str, float], peers: list[str]) -> Iterator[tuple[str, float, float, str]]:
    def ratio(what: str, key: str, base: str, limit: float) -> tuple[str, float, float, str]:
        return f"{what} ({_time(m[key])} to {_time(m[base])})", m[key] / m[base], limit, "{:.2f}×"

    toolkit = "import prompt_toolkit"
    yield ratio("To the prompt, over importing prompt_toolkit", "devbuddy prompt", toolkit, 1.3)
    yield "Slowest key while the SDK loads", m["slowest key"] * 1000, 50, "{:.0f} ms"
    for flag in ("--help", "--version"):
        yield ratio(f"`{flag}`, over the same import", flag, toolkit, 0.5)
    yield ratio(
        "One task, over making a google-genai Client", "devbuddy task", "make a Client", 1.15
    )
    if peers:
        quickest = min((f"{name} prompt" for name in peers), key=m.__getitem__)
        yield ratio("To the prompt, over the quickest peer", "devbuddy prompt", quickest, 1)
        yield ratio("One task, over shell-gpt's", "devbuddy task", "shell-gpt task", 1 / 2)
        yield ratio("One task, over Gemini CLI's", "devbuddy task", "Gemini CLI task", 1 / 3)
        yield ratio("One step, over shell-gpt's", "devbuddy step", "shell-gpt step", 1)
    yield ratio("Step 300, over step 10", "step 300", "step 10", 2)
    yield "Memory after a task", m["devbuddy memory"], 90, "{:.0f} MiB"
    yield (
        "More memory after 300 steps",
        m["memory after 300"] - m["devbuddy memory"],
        10,
        "{:.1f} MiB",
    )
    yield "First request", m["devbuddy request"], 4000, "{:,.0f} bytes"
    # Linear growth is 10, give or take noise; quadratic growth would be 100.
    yield ratio("Streaming 100 kB, over 10 kB", "stream 100000", "stream 10000", 12)
    yield ratio("Resuming 10,000 events, over 1,000", "resume 10000", "resume 1000", 12)


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.0f} ms"
