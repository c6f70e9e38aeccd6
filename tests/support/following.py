"""The sources, feed and state of `watch`, driven step by step in this process."""

import json
import time
from contextlib import ExitStack, closing

from support.watching import wait_for

from fourfold.files.driver import request_of
from fourfold.io.table import ReadOptions
from fourfold.limits import Limits
from fourfold.live.feeding.feed import Fields
from fourfold.live.locked_state import LockedMonitorState
from fourfold.live.settings import Counting, MonitorSettings
from fourfold.live.sources.base import FieldSelection
from fourfold.live.sources.opening import open_source
from fourfold.live.state_file import StateFile
from fourfold.live.status import read_out
from fourfold.live.watching import WatchedSource, WatchLoop
from fourfold.options.monitor import MonitorOptions
from fourfold.tally.settings import checked_settings


class Follower:
    """Reads the field `a` of a file. With `restarts`, each look is by a new source."""

    def __init__(self, path, restarts):
        self.path, self.restarts, self.gaps = path, restarts, []
        path.touch()
        self.source = self._open()

    def _open(self):
        wanted = FieldSelection({"a": "id"}, ReadOptions(named=("a",)))
        return open_source(str(self.path), wanted, True)

    def file(self, suffix):
        return self.path.with_name(self.path.name + suffix)

    def append(self, text, suffix=""):
        with open(self.file(suffix), "ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())

    def look(self):
        if self.restarts:
            position = json.loads(json.dumps(self.source.position()))
            self.source.close()
            self.source = self._open()
            self.source.seek(position, time.time_ns())
        values = []
        while (records := self.source.read()) or not self.source.caught_up:
            if records:
                self.gaps += [loss.cause for loss in records.losses]
                values += records.columns["a"].to_pylist() if records.size else []
        return "".join(value or "?" for value in values)


class Watcher:
    """`watch SOURCE --truth y --pred p`. Closing it saves nothing, as a kill does not."""

    def __init__(self, source, state=None, follow=True, save_seconds=0.0, **monitoring):
        request = request_of(truth="y", pred="p", header=True)
        rules, fields = request.text_rules(), Fields("y", "p")
        settings = checked_settings(Limits(), **request.settings(rules))
        options = MonitorOptions(**{"window": 10**6, "step": 10**6} | monitoring)
        checked = MonitorSettings.checked(options, Counting(settings, Limits(), 1, rules))
        self.locked, self.messages = LockedMonitorState(checked, None, None), []
        self.locked.notify = self.messages.append
        with ExitStack() as opened:
            state = state and opened.enter_context(closing(StateFile(state)))
            self.source = open_source(str(source), fields.wanted(request.read_options()), follow)
            opened.callback(self.source.close)
            streams = [WatchedSource(self.source, fields, self.locked)]
            self.loop = WatchLoop(self.locked, streams, state, save_seconds)
            self.close = opened.pop_all().close

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def total(self):
        return read_out(self.locked).total

    @property
    def status(self):
        return read_out(self.locked).status

    def until(self, condition):
        """Read until it holds, and save."""
        wait_for(lambda: (self.loop.step(), condition())[1], 90)
        with self.loop.saved():
            return self

    def reaches(self, rows):
        """The rows counted, the events lost and the gaps, once there are this many rows."""
        self.until(lambda: self.total.rows >= rows and self.source.caught_up)
        return self.total.rows, self.status.lost, self.status.gaps
