"""The `snapshot` command. These modules only parse and print."""
