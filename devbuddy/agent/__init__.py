"""What the loop is made of: the transcript, requests, progress checks and usage."""
