"""All that knows where rows live: on a disk, in Dask or on a device."""

from dyads._outofcore import linalg  # noqa: F401  (it registers the bodies for `Tall`)
