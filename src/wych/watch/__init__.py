"""Watchers tell people what changed. They never steer the model."""
