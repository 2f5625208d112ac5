"""Pending rows: which labels belong to them and when those are due, and where the rows are kept."""
