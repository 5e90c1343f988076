"""Reading samples, labels and matrices from users' files and from scikit-learn."""
