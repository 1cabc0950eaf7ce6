"""Hosts and links that fail, and what strangers can see of a job."""
import base64
import re
import struct
import subprocess
import sys
import time
import unittest
from pathlib import Path

from cases import HOSTS, ClusterCase
from cluster import ABSENT_HOST, TIME_LIMIT
from external import WORKER
from installation import MPIEXEC

TIMEOUT = 3
SETTINGS = {"WEFT_HOST_TIMEOUT": str(TIMEOUT)}
# The documented time, the 1.1 s that ranks get to end, and a second for a busy machine.
DEADLINE = TIMEOUT + 1.1 + 1

SEND_JUNK = """
import random, socket, sys
junk = random.Random(1)
for kind, host, port in (word.split(":") for word in sys.argv[1:]):
    for length in 1, 40, 104, 1400, 9000:
        with socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as line:
            line.connect((host, int(port)))
            line.send(junk.randbytes(length))
"""


class Faults(ClusterCase):
    def setUp(self):
        super().setUp()
        self.cluster.start_sshd()

    def assert_ends_naming(self, job, host):
        errors = job.communicate(timeout=DEADLINE)[1]
        self.assert_fails(subprocess.CompletedProcess(job.args, job.returncode, "", errors), 1, host)
        self.assert_nothing_left(seconds=DEADLINE)

    def start(self, deed, launcher=(MPIEXEC,)):
        return self.start_running(*launcher, "--host", HOSTS, "-ppn", 2, WORKER, deed, variables=SETTINGS)

    def test_unreachable_host(self):
        for host in ABSENT_HOST, "no-such-host":
            job = self.head.start(MPIEXEC, "--host", f"host1,host2,{host}", WORKER, variables=SETTINGS)
            self.assert_ends_naming(job, host)

    def test_host_dies(self):
        job = self.start("busy")
        self.hosts[1].die()
        self.assert_ends_naming(job, "host2")

    def cut_off_a_host(self, deed, launcher=(MPIEXEC,)):
        job = self.start(deed, launcher)
        self.hosts[2].cut()
        self.assert_ends_naming(job, "host3")

    def test_cut_link_with_busy_ranks(self):
        self.cut_off_a_host("busy")

    def test_cut_link_with_idle_ranks(self):
        self.cut_off_a_host("idle")

    def test_cut_that_spares_the_agents_with_busy_ranks(self):
        self.cut_off_a_host("busy", self.by_agent)

    def test_cut_that_spares_the_agents_with_idle_ranks(self):
        self.cut_off_a_host("idle", self.by_agent)

    def test_a_link_that_comes_back_is_no_fault_by_default(self):
        job = self.start_running(MPIEXEC, "--host", HOSTS, "-ppn", 2, WORKER, "wait")
        self.hosts[2].cut()
        job.stdin.write("\n")
        job.stdin.flush()
        time.sleep(15)
        self.hosts[2].mend()
        self.assertEqual((job.communicate(timeout=TIME_LIMIT), job.returncode), (("", ""), 0))

    def test_the_launchers_host_dies(self):
        self.start("idle")
        self.head.die()
        self.assert_nothing_left(seconds=DEADLINE)

    def test_deadlock_across_hosts(self):
        result = self.head.run(MPIEXEC, "--timeout", 15, "--host", HOSTS, WORKER, "deadlock")
        self.assert_fails(result, 1, "deadlock: no rank can continue")
        for rank in range(3):
            self.assertRegex(result.stderr, rf"rank {rank} .*waits in MPI_Recv\(source={(rank + 1) % 3}")
        self.assert_nothing_left()


class Strangers(ClusterCase):
    def finish(self, job):
        self.assertEqual((job.communicate("\n", timeout=TIME_LIMIT), job.returncode), (("", ""), 0))

    def secret_on(self, host, ranks, nodes):
        """It is in the job's shape, in the node's shared memory."""
        rank = next(pid for pid, words in host.processes().items() if words[0] == str(WORKER))
        files = Path(f"/proc/{host.pid}/root/proc/{rank}/fd").iterdir()
        with open(next(path for path in files if "memfd:weft" in str(path.readlink())), "rb") as memory:
            start = re.escape(struct.pack("3i", ranks, 1, nodes))
            return re.search(start + b".{8}(.{16})", memory.read(1 << 20), re.DOTALL)[1]

    def test_the_secret_is_on_no_command_line_and_in_no_environment(self):
        self.cluster.start_sshd()
        job = self.start_running(MPIEXEC, "--host", HOSTS, "-n", 7, WORKER, "wait")
        secret, = {self.secret_on(host, 7, 3) for host in self.hosts}
        self.assertGreater(len(set(secret)), 8)
        part = secret[:6]
        for host in self.hosts:
            shown = host.run("sh", "-c", "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ", text=False).stdout
            self.assertIn(bytes(WORKER), shown)
            for spelling in part, part.hex().encode(), part.hex().upper().encode(), base64.b64encode(part):
                self.assertNotIn(spelling, shown)
        self.finish(job)

    def test_a_job_on_one_host_has_no_network_socket(self):
        for flags in ("-n", 3), ("--host", "host1:3"):
            job = self.start_running(MPIEXEC, *flags, WORKER, "wait")
            self.assertEqual(self.head.shell("ss -Hantuw"), "")
            self.finish(job)

    def test_junk_on_every_port_does_no_harm(self):
        job = self.start_running(*self.by_agent, "--host", HOSTS, WORKER, "wait")
        ports = [f"{line.split()[0]}:{host.address}:{line.split()[4].rpartition(':')[2]}"
                 for host in self.hosts for line in host.shell("ss -Hlntu").splitlines()]
        self.assertGreaterEqual(len(ports), 3)
        self.output_of(sys.executable, "-c", SEND_JUNK, *ports)
        self.finish(job)


if __name__ == "__main__":
    unittest.main()
