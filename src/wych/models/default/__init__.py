"""The default model: a stacker over a list of experts, which see each key's history."""
