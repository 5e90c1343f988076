"""Predictions of the mean, variance and error of h. NumPy in, NumPy out."""
