"""One module a subcommand. Each imports what is slow only when it runs."""
