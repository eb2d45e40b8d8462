"""What is kept on disk: conversations and undo data."""
