"""The one typing step: cells from any reader or dict become rows of floats."""
