"""A PMI-1 launcher that places ranks wherever a test wants, and can answer badly."""
import collections
import contextlib
import os
import select
import socket
import subprocess
import threading

from installation import TIME_LIMIT

HANG_UP = object()


class MockLauncher:
    """`replies` maps the start of a request to the reply that it gets instead of the right one.
    `late_rank` leaves each fence well after the others."""

    def __init__(self, size, mapping=None, replies=None, late_rank=None):
        self.size, self.replies = size, replies or {}
        self.late_rank, self.was_interrupted = late_rank, False
        self.store = {"PMI_process_mapping": mapping} if mapping else {}
        self.requests = collections.defaultdict(list)

    def answer(self, rank, line):
        words = dict(word.split("=", 1) for word in line.split())
        command = words["cmd"]
        self.requests[rank].append(words)
        for start, reply in self.replies.items():
            if line.startswith(start):
                return reply
        if command == "put":
            self.store[words["key"]] = words["value"]
        if command == "barrier_in":
            self.barrier.wait(TIME_LIMIT)
        value = self.store.get(words.get("key"))
        return {"init": "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1",
                "get_maxes": "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
                "get_my_kvsname": "cmd=my_kvsname kvsname=job", "get_appnum": f"cmd=appnum appnum={rank % 2}",
                "get_universe_size": "cmd=universe_size size=77", "put": "cmd=put_result rc=0",
                "barrier_in": "cmd=barrier_out", "finalize": "cmd=finalize_ack", "abort": HANG_UP,
                "get": f"cmd=get_result rc=0 value={value}" if value else "cmd=get_result rc=-1"}[command]

    def serve(self, rank, connection):
        with connection, connection.makefile() as lines, contextlib.suppress(OSError, threading.BrokenBarrierError):
            for line in lines:
                reply = self.answer(rank, line)
                if reply is HANG_UP:
                    self.barrier.abort()
                    break
                if rank == self.late_rank and line.startswith("cmd=barrier_in"):
                    self.was_interrupted |= bool(select.select([connection], [], [], 0.2)[0])
                connection.sendall(reply.encode() + b"\n")

    def start(self, rank, command, variables):
        here, there = socket.socketpair()
        names = {"PMI_FD": str(there.fileno()), "PMI_RANK": str(rank), "PMI_SIZE": str(self.size)}
        # Each rank gets a session, as under Hydra. In the tests' own process group, one that a test has stopped could
        # get SIGHUP when the end of another test's job leaves that group orphaned.
        with there:
            process = subprocess.Popen(list(map(str, command)), env={**os.environ, **names, **variables}, text=True,
                                       pass_fds=[there.fileno()], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                       start_new_session=True)
        server = threading.Thread(target=self.serve, args=(rank, here), daemon=True)
        server.start()
        return process, server

    def run(self, *command, ranks=None, variables=None, wrappers=None):
        """Starts those `ranks` only, each with its words from `wrappers` first. Returns their results as one."""
        ranks = ranks or range(self.size)
        self.barrier = threading.Barrier(len(ranks))
        started = [self.start(rank, (*(wrappers or {}).get(rank, ()), *command), variables or {}) for rank in ranks]
        try:
            outputs = [process.communicate(timeout=TIME_LIMIT) for process, _ in started]
        finally:
            for process, server in started:
                process.kill()
                server.join(TIME_LIMIT)
        return subprocess.CompletedProcess(command, max((process.returncode for process, _ in started), key=abs),
                                           *map("".join, zip(*outputs)))

    def count(self, rank, command):
        return sum(words["cmd"] == command for words in self.requests[rank])
