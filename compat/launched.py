"""A Triwire process on a data directory, which a test can kill and start again."""

from contextlib import suppress

from compat.ports import reserve
from triwire._process import PROTOCOLS, ServerProcess
from triwire._run import addresses


class Launched:
    """Has the attributes of `triwire.Broker`, and `listeners`, `pid` and `data_dir`."""

    def __init__(self, directory, flags=(), config=None, env=None, python=None):
        self.data_dir = directory / "data"
        self.config_file = directory / "triwire.toml"
        self._log_file = directory / "server.log"
        self._env = env
        self._python = python
        self._flags = [str(flag) for flag in flags]
        if not any(flag.startswith(("--memory", "--store", "--data-dir")) for flag in self._flags):
            self._flags.append(f"--data-dir={self.data_dir}")
        if config is not None:
            self.config_file.write_text(config)
            self._flags.append(f"--config={self.config_file}")
        self._start(dict.fromkeys(PROTOCOLS, 0))

    def _start(self, ports):
        port_flags = [f"--{protocol}-port={port}" for protocol, port in ports.items()]
        flags = [*port_flags, *self._flags]
        self._process = ServerProcess(flags, self._log_file, self._env, self._python)
        self.pid = self._process.pid
        self.listeners = self._process.listeners
        vars(self).update(vars(addresses(self.listeners)))

    def restart(self, *flags):
        """Start again on the same ports and data, after a clean stop if it still runs."""
        self.stop()
        self._flags += map(str, flags)
        self._start({protocol: self.listeners[protocol][1] for protocol in PROTOCOLS})

    def stop(self):
        """Send SIGTERM and return the exit status."""
        status = self._process.stop()
        self._reserve_ports()
        return status

    def kill(self):
        self._process.kill()
        self._reserve_ports()

    def _reserve_ports(self):
        """Or another test's broker could be given one of them before a restart."""
        for protocol in PROTOCOLS:
            with suppress(OSError):
                reserve(self.listeners[protocol][1])

    def log(self):
        return self._process.log()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
