"""How often a model finishes ordinary shell tasks: `python -m benchmarks.tasks --model NAME`."""
