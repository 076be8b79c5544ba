"""A catalog that may change while it is served.

Comparing a large catalog with its index takes longer than a request may. So each request asks the
kernel whether any of its folders changed, and checks the few files that list the items, which
every publisher rewrites. What neither shows, such as an item edited on another machine, is found
by a full comparison in the background.
"""

import logging
import posixpath
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.hrefs import is_url, is_web
from cropcube_catalog.index.files import current, sweeping
from cropcube_catalog.index.root import Root
from cropcube_catalog.index.sweep import UNKNOWN
from cropcube_catalog.index.table import Index, StaleError

T = TypeVar("T")

_FEW = 500  # files, which take a millisecond or two to check
_LEAST_REST, _REST_FACTOR = 2.0, 20  # seconds between comparisons, and times their own duration
_log = logging.getLogger(__name__)


class Live:
    """Thread-safe."""

    def __init__(self, root: Root, say: Callable[[str], object] = str) -> None:
        self.root, self._lock, self._closed = root, threading.Lock(), threading.Event()
        with sweeping(root) as sweep:
            self._index = current(root, sweep, say=say)
        self._watch = None
        if sys.platform == "linux" and not is_url(root.href):
            from inotify_simple import INotify

            with suppress(OSError):
                self._watch = INotify()
        self._watch_folders()
        self._refresh()
        threading.Thread(target=self._compare, daemon=True).start()

    def index(self) -> Index:
        with self._lock:
            if self._may_have_changed():
                self._refresh()
            return self._index

    def read(self, reader: Callable[[Index], T]) -> T:
        """Call `reader`, and again if an item changed under it."""
        for _ in range(3):
            with suppress(StaleError):
                return reader(self.index())
            with self._lock:
                self._refresh()
        return reader(self.index())

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._watch:
                self._watch.close()
            self._watch = None

    def _may_have_changed(self) -> bool:
        events = self._watch.read(timeout=0) if self._watch else []
        if is_web(self.root.href):
            return False
        if events or (not is_url(self.root.href) and len(self._index) <= _FEW):
            return True
        lists = ((p, stamp) for p, stamp in self._index.documents.items() if stamp != UNKNOWN)
        stamps = dict(islice(lists, _FEW))
        return self.root.stamps(list(stamps)) != list(stamps.values())

    def _refresh(self) -> None:
        old, self._index = self._index, self._checked()
        if self._index is not old and self._watch_folders():
            self._index = self._checked()  # for writes before the watches began

    def _checked(self) -> Index:
        with sweeping(self.root) as sweep:
            return current(self.root, sweep, self._index)

    def _watch_folders(self) -> bool:
        if not self._watch:
            return False
        from inotify_simple import flags

        changes = flags.MODIFY | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        folders = dict.fromkeys(map(posixpath.dirname, self._index.files))
        # The user's other programs draw on the same allowance.
        allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes()) * 3 // 4
        for folder in islice(folders, allowed):
            with suppress(OSError, ValueError):  # it is gone, or the kernel's limit is reached
                self._watch.add_watch(self.root.absolute(folder), changes | flags.MOVE_SELF)
        return True

    def _compare(self) -> None:
        rest = _LEAST_REST
        while not self._closed.wait(rest):
            started = time.monotonic()
            try:
                with sweeping(self.root) as sweep:
                    verdict = sweep.verdict(self._index.checksum)
                if not (self._index.is_current() if verdict is None else verdict):
                    with self._lock:
                        self._refresh()
            except (CatalogError, OSError) as error:
                _log.warning("%s", error)
            rest = max(_LEAST_REST, _REST_FACTOR * (time.monotonic() - started))
