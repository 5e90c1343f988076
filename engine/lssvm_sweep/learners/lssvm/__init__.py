"""The LS-SVM: its geometry, one Lanczos run for all gammas, and a direct solver behind it."""
