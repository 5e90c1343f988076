"""Where samples come from: Gaussian mixtures and real data."""
