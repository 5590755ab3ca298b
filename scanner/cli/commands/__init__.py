"""One module per command. Each defines `command` and imports heavy packages only when it runs."""
