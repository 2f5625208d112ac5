"""The compiler set-up, SIMD vectors, and the numerics that models and monitors share."""
