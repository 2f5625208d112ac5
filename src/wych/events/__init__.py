"""Events as data, and the messages that are rendered from them."""
