"""The default model and the papers' models, behind one small protocol."""
