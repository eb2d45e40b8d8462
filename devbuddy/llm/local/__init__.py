"""Getting a model onto this machine, and running it there."""
