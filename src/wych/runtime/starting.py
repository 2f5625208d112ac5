"""The former name of `startup`."""

from wych.runtime.startup import read_model

__all__ = ["read_model"]
