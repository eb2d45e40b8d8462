"""devbuddy's speed and memory, beside other agents, against a scripted model with no latency."""
