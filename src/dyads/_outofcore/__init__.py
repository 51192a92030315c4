"""All that knows where rows live: on a disk, in Dask or on a device."""
