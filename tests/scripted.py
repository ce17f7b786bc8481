"""Writes the tracer's raw records from a script, so that tests can make any run without MPI."""

import struct
from itertools import count

from hopcast import api
from hopcast.trace import Trace

END, PROCESS, SITE, SEND, RECEIVE, COLLECTIVE, OUTGOING, INCOMING = 1, 3, 4, 5, 6, 7, 8, 9
REQUEST, COMPLETED, AMONG, JOINED, DUPLICATED, TAG, FINALIZED = 10, 13, 14, 15, 16, 18, 19
MAGIC, PAGE, FIRST_PEER, WORLD = 0x7761722D706F6889, 4096, 4, 1


def numbers(*values):
    encoded = bytearray()
    for value in values:
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def handle(value):
    return b"\xff" + struct.pack("<Q", value)


def texts(*values):
    return b"".join(numbers(len(value.encode())) + value.encode() for value in values)


def transfer(item, comm, peer, second, third):
    return (
        numbers(item)
        + handle(comm)
        + numbers(0 if peer is None else peer + FIRST_PEER, second, third)
    )


class Rank:
    """Ticks are nanoseconds, and calls take no time."""

    def __init__(self, rank, ranks, host="node", started=0):
        self.rank, self.ranks = rank, ranks
        self.records = bytearray(numbers(PROCESS, ranks, 1 << 30, 0, 0, started))
        self.records += handle(WORLD) + handle(2) + texts(host, "/bin/true", "scripted")
        self.sites = {}
        self.handles = count(100)
        self.gap = 0

    def compute(self, nanoseconds):
        self.gap += nanoseconds

    def call(self, function, action, items=b"", site=0, duration=0, style="blocking"):
        if (function, site) not in self.sites:
            self.sites[function, site] = len(self.sites)
            self.records += (
                numbers(SITE) + texts(f"MPI_{function}", action, style, "") + numbers(site + 1)
            )
        self.records += items + numbers(
            END, self.sites[function, site], self.gap + duration, duration
        )
        self.gap = 0

    def start(self, function, action, items, site):
        request = next(self.handles)
        self.call(function, action, items + numbers(REQUEST) + handle(request) + handle(0), site)
        return request

    def send(self, peer, size, tag=0, comm=WORLD, site=0, action="send"):
        self.call("Send", action, transfer(SEND, comm, peer, tag + FIRST_PEER, size), site)

    def recv(self, peer, tag=0, comm=WORLD, site=0):
        self.call("Recv", "receive", transfer(RECEIVE, comm, peer, tag + FIRST_PEER, 0), site)

    def probe(self, peer, tag=0):
        self.call("Probe", "probe", transfer(RECEIVE, WORLD, peer, tag + FIRST_PEER, 0))

    def isend(self, peer, size, tag=0, comm=WORLD, site=0):
        return self.start("Isend", "send", transfer(SEND, comm, peer, tag + FIRST_PEER, size), site)

    def irecv(self, peer, tag=0, comm=WORLD, site=0):
        return self.start(
            "Irecv", "receive", transfer(RECEIVE, comm, peer, tag + FIRST_PEER, 0), site
        )

    def wait(self, *requests, site=0):
        self.call("Waitall", "wait", self._completions(requests), site)

    def wait_any(self, request):
        self.call("Waitany", "wait_any", numbers(AMONG) + handle(3) + self._completions([request]))

    def _completions(self, requests):
        return b"".join(
            numbers(COMPLETED) + handle(r) + handle(0) + numbers(0, 0, 0) for r in requests
        )

    def collective(self, action, size=0, root=None, comm=WORLD, site=0, blocking=True, **lists):
        items = transfer(COLLECTIVE, comm, root, 0, size)
        for item, name in ((OUTGOING, "outgoing"), (INCOMING, "incoming")):
            if name in lists:
                entries = (
                    n for peer, size in lists[name].items() for n in (peer + FIRST_PEER, size)
                )
                items += numbers(item, *entries, 0)
        if blocking:
            return self.call(action.capitalize(), action, items, site)
        return self.start(f"I{action}", action, items, site)

    def split(self, members):
        comm = next(self.handles)
        joined = numbers(1, members[0], len(members), members.index(self.rank), 0)
        items = transfer(COLLECTIVE, WORLD, None, 0, 8) + numbers(JOINED) + handle(comm) + joined
        self.call("Comm_split", "allgather", items, style="defining")
        return comm

    def access(self, target, size, reply=0):
        self.call("Put", "access", transfer(COLLECTIVE, WORLD, target, reply, size))

    def pcontrol(self, level):
        self.call("Pcontrol", "mark", numbers(TAG, level))

    def block(self, finalize=True):
        if finalize:
            self.call("Finalize", "local", numbers(FINALIZED))
        size = (len(self.records) + 56 + PAGE - 1) // PAGE * PAGE
        process = self.rank + 1
        header = struct.pack(
            "<2Q8I", MAGIC, process, 1, 1, size, len(self.records), self.rank, 0, 0, 0
        )
        return (header + self.records).ljust(size - 8, b"\0") + struct.pack("<Q", process)


def write_raw(folder, ranks, program, finalize=True):
    blocks = []
    for number in range(ranks):
        rank = Rank(number, ranks)
        program(rank)
        blocks.append(rank.block(finalize))
    folder.mkdir()
    (folder / "node.raw").write_bytes(b"".join(blocks))
    return folder


def record(path, ranks, program, finalize=True):
    api.convert(write_raw(path.with_suffix(".records"), ranks, program, finalize), path)
    return path


def rows(path, phase=None, steps=None):
    trace = Trace(path)
    return trace.programs.flatten(trace.select(phase, steps), False)
