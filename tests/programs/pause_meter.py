"""Prints "ready", waits for SIGUSR1, and prints the seconds for which it was stopped meanwhile.

Linux resumes select() after a stop with the time that was left when the stop began. So the time that has
passed, less the time that select() has used, is the time spent stopped. No polling disturbs the measurement.
"""

import ctypes
import os
import signal
import time

LIMIT_SECONDS = 1000


def wait_for_signal() -> float:
    select = ctypes.CDLL(None).select
    left = (ctypes.c_long * 2)(LIMIT_SECONDS, 0)
    os.write(1, b"ready\n")
    began = time.monotonic()
    select(0, None, None, None, left)
    passed = time.monotonic() - began
    return passed - (LIMIT_SECONDS - float(left[0] + left[1] / 1e6))


signal.signal(signal.SIGUSR1, lambda *_: None)
os.write(1, f"{wait_for_signal()}\n".encode())
signal.pause()
