"""Extreme learning machines: a fixed hidden layer, and a ridge regression on it."""
