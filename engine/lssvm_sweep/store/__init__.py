"""The Zarr store: its schema, writing, growth and lock."""
