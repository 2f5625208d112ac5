"""The `wych` command."""
