"""How connected jobs, and jobs that use sessions, end: with a launcher and without one."""
import os
import re
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = os.environ["TEST_BUILD"]
PROGRAM = f"{BUILD}/tests/dynamic.ending"
LAUNCHED = [f"{BUILD}/bin/mpiexec", "-n", "2", PROGRAM]
ALONE = [PROGRAM]


def run(*command, **options):
    """Returns once every process that holds the output has gone."""
    return subprocess.run(command, capture_output=True, text=True, timeout=30, **options)


def both_ways(story):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda start: run(*start, story), (LAUNCHED, ALONE)))


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Family(unittest.TestCase):
    def assert_children_gone(self, result):
        children = [line.split()[1] for line in result.stdout.splitlines() if len(line.split()) == 2]
        self.assertGreaterEqual(len(children), 2)
        self.assertEqual([pid for pid in children if is_running(pid)], [])

    def test_disconnected_children_finish(self):
        for result in both_ways("child_outlasts_parent"):
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            self.assertEqual(result.stdout.count("child done"), 2)

    def test_finalize_waits_for_connected_children(self):
        for result in both_ways("child_finalizes_late"):
            self.assertEqual(result.returncode, 0, result.stderr)
            children, parents = (list(map(int, re.findall(rf"{event} at (\d+)", result.stdout)))
                                 for event in ("finalizing", "finalized"))
            self.assertEqual(len(children), 2)
            self.assertLess(max(children), min(parents))

    def test_a_childs_failure_ends_the_parent(self):
        for result in both_ways("child_crashes"):
            self.assertEqual(result.returncode, 1)
            self.assertIn("SIGKILL", result.stderr)
            self.assertIn("a connected job has failed", result.stderr)
            self.assert_children_gone(result)

    def test_a_parents_failure_ends_the_children(self):
        for result in both_ways("parent_crashes"):
            self.assertIn(result.returncode, (137, -9))
            self.assertNotIn("child done", result.stdout)

    def test_a_disconnected_childs_failure_shows_only_in_the_status(self):
        for result in both_ways("child_fails_alone"):
            self.assertEqual(result.returncode, 9)
            self.assertIn("parent done", result.stdout)

    def test_a_child_leaves_the_trace_alone(self):
        with tempfile.TemporaryDirectory() as folder:
            result = run(LAUNCHED[0], "--trace", f"{folder}/trace.json", *LAUNCHED[1:], "plain")
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("MPI_Comm_spawn", Path(folder, "trace.json").read_text())


class Deadlocks(unittest.TestCase):
    def test_reports_resume_after_disconnecting(self):
        self.assertIn("deadlock", run(*LAUNCHED, "parent_deadlocks").stderr)

    def test_checking_makes_no_connected_job_hang(self):
        result = run(LAUNCHED[0], "--check", *LAUNCHED[1:], "child_needs_buffering")
        self.assertEqual((result.returncode, result.stdout.count("child done")), (0, 2), result.stderr)

    def test_a_forgotten_partition_is_named(self):
        self.assertIn("not all partitions are marked ready", run(*LAUNCHED, "partition_forgotten").stderr)


class Strangers(unittest.TestCase):
    def meet(self, story, before=lambda port: None, interface="lo"):
        with subprocess.Popen([*LAUNCHED[:1], "--timeout", "30", *LAUNCHED[1:], story], stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True,
                              env={**os.environ, "WEFT_INTERFACE": interface}) as server:
            port = server.stdout.readline().split()[0]
            before(port)
            client = run(PROGRAM, story, port)
            errors = server.communicate()[1]
        return server.returncode, client.returncode, errors

    def test_separate_jobs_connect(self):
        """The pause would let a wait in MPI_Comm_accept be taken for a deadlock."""
        self.assertEqual(self.meet("strangers", lambda port: time.sleep(0.9)), (0, 0, ""))

    def test_a_failure_crosses_launchers(self):
        server, client, errors = self.meet("strangers_crash")
        self.assertEqual((server, client), (1, 5))
        self.assertIn("a connected job has failed", errors)

    @unittest.skipUnless(os.geteuid() == 0, "needs to become another user")
    def test_another_user_cannot_connect_to_a_port_without_a_key(self):
        def call_as_nobody(port):
            result = run(PROGRAM, "strangers_as_nobody", port)
            self.assertIn("belongs to another user", result.stderr)

        self.assertEqual(self.meet("strangers", call_as_nobody, interface="absent"), (0, 0, ""))


class Sessions(unittest.TestCase):
    def test_finalising_the_last_session_is_a_clean_end(self):
        result = run(*LAUNCHED, "session_closed")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_an_open_session_is_a_missing_finalize(self):
        result = run(*LAUNCHED, "session_left_open")
        self.assertEqual(result.returncode, 1)
        self.assertIn("without calling", result.stderr)


if __name__ == "__main__":
    unittest.main()
