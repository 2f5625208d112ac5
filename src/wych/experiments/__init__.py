"""The three papers' experiments, as `wych reproduce` runs them."""
