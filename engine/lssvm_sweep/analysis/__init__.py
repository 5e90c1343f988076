"""Statistics over a store. Dataset in, Dataset out."""
