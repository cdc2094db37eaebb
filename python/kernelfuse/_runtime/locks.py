"""Locks that outlast a fork."""

import os
import threading
import weakref


class Lock:
    """A child process gets a new one, as the thread that held it is not there to release it."""

    def __init__(self) -> None:
        self.current = threading.RLock()
        _LOCKS.add(self)


def _renew_locks() -> None:
    for lock in _LOCKS:
        lock.current = threading.RLock()


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_renew_locks)
