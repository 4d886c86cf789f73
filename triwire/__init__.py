"""Triwire's public Python API: a fresh broker for a test. Every other name here is private."""

__all__ = ["Broker", "ControlError", "Fault", "Message", "StartError", "__version__", "run"]
__version__ = "0.2.0"

# The server can take its signals only after this module has run, so it imports nothing up front.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from triwire._broker import Broker, ControlError, Fault, Message
    from triwire._process import StartError
    from triwire._run import run
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'triwire' has no attribute {name!r}")
        from triwire import _broker, _run

        return getattr(_run, name, None) or getattr(_broker, name)
