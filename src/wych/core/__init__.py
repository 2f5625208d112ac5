"""What every layer shares: the layout of a row, the stream buffer, the stage protocol and saved state."""
