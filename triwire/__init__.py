"""Triwire's public Python API: a fresh broker for a test. Every other name here is private."""

from triwire._process import Broker, StartError, run

__all__ = ["Broker", "StartError", "__version__", "run"]
__version__ = "0.1.0"
