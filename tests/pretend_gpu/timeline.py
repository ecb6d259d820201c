"""Which queued work is sure to precede which, by a vector clock on each stream.

The rules are those of torch's caching allocator: freed memory can go at once to new work on the
stream that allocated it, unless `record_stream` has named the others that use it.
"""

import traceback
import weakref


def _merge(clock, other):
    for stream, time in other.items():
        clock[stream] = max(clock.get(stream, 0), time)


def place_in_fastppr():
    """The innermost line of the package on the stack, for messages."""
    for frame, line in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").partition(".")[0] == "fastppr":
            return f"{frame.f_globals['__name__']}:{line}"
    return "the test"


class Event:
    """The work that a stream held at one moment."""

    def __init__(self, stream):
        self.timeline, self.clock = stream.timeline, dict(stream.clock)
        self.downloads = list(stream.downloads)

    def synchronize(self):
        self.timeline.wait("an event", [self])


class Stream:
    def __init__(self, timeline):
        self.timeline, self.clock, self.downloads = timeline, {}, []
        self.cuda_stream = len(timeline.streams)
        timeline.streams.append(self)

    def record_event(self):
        return Event(self)

    def wait_event(self, event):
        if self.timeline.capture is not None:
            raise RuntimeError("a capture cannot depend on work outside it")
        _merge(self.clock, event.clock)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def synchronize(self):
        self.timeline.wait("synchronize", [self])

    def follows(self, stream, time):
        return max(self.clock.get(stream, 0), self.timeline.finished.get(stream, 0)) >= time


class Block:
    """The memory of one storage on the device."""

    def __init__(self, timeline, storage):
        self.storage, self.start, self.size = weakref.ref(storage), 0, 0
        self.stream, self.recorded = timeline.stream, set()
        self.written, self.uses = None, {}
        self.in_capture = timeline.capture is not None


class Timeline:
    def __init__(self):
        self.streams, self.finished, self.blocks = [], {}, set()
        self.stream = self.default_stream = Stream(self)
        self.capture = None
        self.waits, self.faults = [], []
        self.queued_at_last_wait = {}  # the current stream's clock

    def allocate(self, storage):
        block = storage.block = Block(self, storage)
        self.blocks.add(block)
        weakref.finalize(storage, self._free, block)
        return block

    def _free(self, block):
        self.blocks.discard(block)
        for stream, time in block.uses.items():
            safe = block.in_capture or stream in block.recorded
            if not (safe or block.stream.follows(stream, time)):
                self.faults.append(
                    f"memory was freed under the work of stream {stream.cuda_stream}"
                )

    def block_at(self, address):
        return next((b for b in list(self.blocks) if 0 <= address - b.start < b.size), None)

    def queue(self, name, read, written):
        """Puts work on the current stream."""
        stream = self.stream
        now = stream.clock[stream] = stream.clock.get(stream, 0) + 1
        for block in (*read, *written):
            if block.storage() is None:
                raise AssertionError(f"{name} uses freed memory")
            earlier = [*block.uses.items()] if block in written else [block.written]
            if not all(stream.follows(*work) for work in earlier if work):
                self.faults.append(f"{name} at {place_in_fastppr()} races with another stream")
            block.uses[stream] = now
        for block in written:
            block.written = (stream, now)

    def wait(self, name, streams=None):
        """The host waits for all the work of `streams` or events, by default the current one."""
        self.waits.append(f"{name} at {place_in_fastppr()}")
        if self.capture is not None:
            raise AssertionError(f"a wait inside a capture: {self.waits[-1]}")
        self.queued_at_last_wait = dict(self.stream.clock)
        for stream in streams or [self.stream]:
            _merge(self.finished, stream.clock)
            for download in list(stream.downloads):
                for holder in self.streams:
                    if download in holder.downloads:
                        holder.downloads.remove(download)
                        download()
