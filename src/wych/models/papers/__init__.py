"""The systems of three papers, DELM, C&NCBM and S-ELM, with their baselines."""
