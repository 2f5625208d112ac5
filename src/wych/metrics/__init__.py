"""Prequential metrics: the running sums, their history, and the measures that follow from them."""
