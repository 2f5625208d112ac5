"""A job between files: what `wych run` and `wych predict` do, apart from the terminal."""
