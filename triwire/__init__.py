"""Triwire's public Python API: a fresh broker for a test. Every other name here is private."""

__all__ = ["Broker", "StartError", "__version__", "run"]
__version__ = "0.1.0"

# The server can take its signals only after this module has run, so it imports nothing up front.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from triwire._process import Broker, StartError, run
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'triwire' has no attribute {name!r}")
        from triwire import _process

        return getattr(_process, name)
