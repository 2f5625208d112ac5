"""Novel classes: rows that resemble each other more than any row with a label."""
