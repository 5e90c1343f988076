"""One block of trials: a pure function from a point to arrays."""
