"""Numerics and plain state that several models and watchers share."""
