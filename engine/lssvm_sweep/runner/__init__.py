"""Running a study on Dask: clusters, blocks and progress events."""
