"""The short-memory expert: base learners on the newest few thousand rows, under an age-aware stacker."""
