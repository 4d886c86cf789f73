"""The core: every rule about delivery, with no sockets and no wire formats."""
