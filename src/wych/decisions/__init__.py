"""From a model's answers to decisions: a class, an alert, a request for a label, and the simple rules."""
