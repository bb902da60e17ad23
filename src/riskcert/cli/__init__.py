"""The `riskcert` command, one file for each subcommand."""
