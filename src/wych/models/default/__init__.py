"""The default model: cheap experts, each good at a different pace of change, and their mixer."""
