"""What is known of particular programs. Each module has a table of judges, by program name."""
