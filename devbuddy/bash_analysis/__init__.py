"""What a bash command does, as far as can be told without running it."""
