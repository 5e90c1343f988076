"""The study: its file, its grid and the model at each of its points."""
