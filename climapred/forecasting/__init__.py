"""Roll-out over dask, the Zarr store, and scheduled jobs."""
