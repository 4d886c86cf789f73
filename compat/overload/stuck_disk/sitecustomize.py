"""On a broker's PYTHONPATH, holds up its writes while the file named by STUCK_WHILE exists."""

import os
import time
from pathlib import Path

_flag, _pwrite = Path(os.environ["STUCK_WHILE"]), os.pwrite


def _held_up(descriptor, data, position):
    while _flag.exists():
        time.sleep(0.01)
    return _pwrite(descriptor, data, position)


os.pwrite = _held_up
