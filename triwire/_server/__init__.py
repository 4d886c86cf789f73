"""The server process: its settings, and the wiring of store, core and adapters."""
