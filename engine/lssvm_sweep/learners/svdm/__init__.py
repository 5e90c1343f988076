"""The singular value decomposition machine: a subspace and an SVM within it, fitted together."""
