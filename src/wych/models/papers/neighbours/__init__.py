"""Ensembles of nearest-neighbour chunks, and the novel-class detectors built on them."""
