"""Makes a training step as fast as measurement can make it. See `autotune.torch`."""

from autotune._library import Error, library

__all__ = ["Error", "__version__"]
__version__: str = library.autotune_version().decode()
