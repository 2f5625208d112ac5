"""Files and pipes to batches of cells."""
