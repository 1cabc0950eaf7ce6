"""Jobs that meet across hosts, all of which are parts of this machine."""
import os
import re
import socket
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = os.environ["TEST_BUILD"]
MPIEXEC = [f"{BUILD}/bin/mpiexec", "--timeout", "40"]
SPLIT = [*MPIEXEC, "--split-nodes", "2", "-n", "2"]
HOSTS = f"{BUILD}/tests/dynamic.hosts"
NAMES = f"{BUILD}/tests/dynamic.names"
ENDING = f"{BUILD}/tests/dynamic.ending"

# Runs the command here, and notes for which host.
AGENT = """#!/bin/sh
[ "$1" = dead ] && exit 255
echo "$1" >> "$0.log"
exec sh -c "$2"
"""


def run(*command, **variables):
    return subprocess.run(command, capture_output=True, text=True, timeout=50,
                          env={**os.environ, "WEFT_INTERFACE": "lo", **variables})


class Case(unittest.TestCase):
    def assert_nodes(self, result, processes, nodes):
        self.assertEqual((result.returncode, result.stderr, result.stdout),
                         (0, "", f"{processes} processes on {nodes} nodes\n"))


class Spawning(Case):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.agent = Path(folder.name, "agent")
        self.agent.write_text(AGENT)
        self.agent.chmod(0o700)

    def launch(self, *words):
        return run(*MPIEXEC, "--launch-agent", self.agent, *words)

    def hosts_reached(self):
        return sorted(Path(f"{self.agent}.log").read_text().split())

    def test_naming_this_host_needs_no_network(self):
        self.assert_nodes(self.launch("-n", "1", HOSTS, "at_home", "localhost:2"), 3, 1)

    def test_a_slurm_allocation_does_not_draw_the_children_away(self):
        result = run(HOSTS, "at_home", SLURM_JOB_ID="1", SLURM_JOB_NODELIST="dead", SLURM_TASKS_PER_NODE="2",
                     WEFT_LAUNCH_AGENT=str(self.agent))
        self.assert_nodes(result, 3, 1)

    def test_a_program_without_hosts_stays_with_the_root(self):
        self.assert_nodes(self.launch("--host", "a", HOSTS, "two_programs", "b:2", "-"), 4, 3)
        self.assertEqual(self.hosts_reached(), ["a", "a", "b"])

    def test_cousins_meet(self):
        """The parent and the second job are each on one node of the same machine, so they share memory."""
        hostfile = self.agent.with_name("hosts")
        hostfile.write_text("b\nc slots=1\n")
        self.assert_nodes(self.launch("-n", "1", HOSTS, "cousins", hostfile, "d:2"), 5, 3)
        self.assertEqual(self.hosts_reached(), ["b", "c", "d"])

    def test_an_unreachable_host_is_an_error(self):
        result = self.launch("-n", "1", HOSTS, "plain", "dead")
        self.assertRegex(result.stderr, "(?s)dead.*MPI_ERR_SPAWN")

    def test_joining(self):
        self.assert_nodes(run(*SPLIT, HOSTS, "join"), 2, 2)


class Gates(Case):
    def test_only_a_caller_with_the_key_gets_in(self):
        self.serve(SPLIT, [], 3, 3)

    def test_a_server_on_one_node_starts_the_network_for_a_client_that_needs_it(self):
        self.serve([*MPIEXEC, "-n", "2"], SPLIT, 4, 3)

    def test_a_client_on_the_servers_node_shares_its_memory(self):
        self.serve([*MPIEXEC, "-n", "2"], [], 3, 1)

    def serve(self, start_server, start_client, processes, nodes):
        with subprocess.Popen([*start_server, HOSTS, "server"], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True, env={**os.environ, "WEFT_INTERFACE": "lo"}) as server:
            port = server.stdout.readline().strip()
            number, key = re.fullmatch(r"weft-gate:127\.0\.0\.1:(\d+)/([0-9a-f]{64})", port).groups()
            for junk in (b"", b"short", b"\xff" * 5000):
                caller = socket.create_connection(("127.0.0.1", int(number)))
                self.addCleanup(caller.close)
                caller.sendall(junk)
            for wrong in (port.replace(key, key[::-1]), port[:-1]):
                refused = run(HOSTS, "client", TEST_PORT=wrong)
                self.assertIn("MPI_ERR_PORT", refused.stderr)
                self.assertNotRegex(refused.stderr, "[0-9a-f]{16}")
            client = run(*start_client, HOSTS, "client", TEST_PORT=port)
            self.assertEqual((client.returncode, client.stderr), (0, ""))
            self.assertEqual(server.communicate(), (f"{processes} processes on {nodes} nodes\n", ""))
        self.assertEqual(server.returncode, 0)


class Names(unittest.TestCase):
    def test_a_job_prefers_its_own_name_and_then_its_parents_to_a_strangers(self):
        service = f"shared by the jobs of {os.getpid()}"
        holders = [subprocess.Popen([NAMES, "hold", service], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                   for _ in range(4)]
        for holder in holders:
            self.addCleanup(holder.communicate)
            self.assertEqual(holder.stdout.readline(), b"published\n")
        for start in [*MPIEXEC, "-n", "2"], SPLIT:
            result = run(*start, NAMES, "rival", service)
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_a_name_ends_with_its_publisher(self):
        for story, flags in ("die", ["--with-ft", "ulfm"]), ("rest", []):
            result = run(*SPLIT, *flags, NAMES, story, f"{story} in {os.getpid()}")
            self.assertEqual((result.returncode, result.stdout), (0, "taken over\n"), result.stderr)


class Endings(unittest.TestCase):
    """The parents are on two nodes, so their children are reached through the network."""

    @classmethod
    def setUpClass(cls):
        stories = ("child_crashes", "child_finalizes_late", "child_fails_alone", "parent_deadlocks")

        def tell(story):
            return run(*SPLIT, ENDING, story, WEFT_HOST_TIMEOUT="3")

        with ThreadPoolExecutor() as pool:
            cls.results = dict(zip(stories, pool.map(tell, stories)))

    def test_a_childs_failure_ends_the_parent(self):
        result = self.results["child_crashes"]
        self.assertEqual(result.returncode, 1)
        self.assertIn("a connected job has failed", result.stderr)

    def test_finalize_waits_for_connected_children(self):
        result = self.results["child_finalizes_late"]
        self.assertEqual(result.returncode, 0, result.stderr)
        children, parents = (list(map(int, re.findall(rf"{event} at (\d+)", result.stdout)))
                             for event in ("finalizing", "finalized"))
        self.assertLess(max(children), min(parents))

    def test_a_disconnected_childs_failure_shows_only_in_the_status(self):
        result = self.results["child_fails_alone"]
        self.assertEqual((result.returncode, result.stdout.count("parent done")), (9, 2), result.stderr)

    def test_deadlock_reports_resume_after_disconnecting(self):
        self.assertIn("deadlock", self.results["parent_deadlocks"].stderr)


if __name__ == "__main__":
    unittest.main()
