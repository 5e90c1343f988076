"""The LS-SVM: distances, one Lanczos run for all gammas, and a direct solver behind it."""
