"""Running commands: processes, carried state, output and jobs."""
