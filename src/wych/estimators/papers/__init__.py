"""The scikit-learn faces of the papers' models."""
