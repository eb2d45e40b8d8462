"""The stages from a file to its sections: templates, Markdown and config."""
