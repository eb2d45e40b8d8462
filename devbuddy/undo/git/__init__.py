"""What a command did to a repository's refs, stashes and index, and taking that back."""
