"""The LS-SVM and the other classifiers. NumPy in, NumPy out."""
