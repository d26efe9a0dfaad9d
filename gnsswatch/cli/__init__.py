"""One thin module a command. Each imports what it needs only when it runs, to keep start-up short."""
