"""The test-then-train loop that every front drives."""
