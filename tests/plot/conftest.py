from plot.stores import digits, mixed, store_of  # noqa: F401
