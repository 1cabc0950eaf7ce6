"""What works on one machine works through agents; and hosts that fail."""
import os
import pty
import random
import resource
import signal
import time
import unittest
from signal import SIGCONT, SIGINT, SIGKILL, SIGPIPE, SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR2

from installation import MPIEXEC, TIME_LIMIT
from launching import RANK, LauncherCase, mpiexec, shell, state_of

SPLIT = "--split-nodes", 2
# Prints its rank and the pids of its agent, of itself and of a daemon.
FAMILY = shell("setsid sleep 100 >/dev/null 2>&1 & echo $WEFT_JOB_RANK $PPID $$ $!; exec sleep 100")
HASTY = {**os.environ, "WEFT_HOST_TIMEOUT": "0.8"}


class Streams(LauncherCase):
    def test_lines_stay_whole_and_in_order(self):
        seen = self.output_of(MPIEXEC, *SPLIT, "--tag-output", "-n", 3, "seq", 50000).splitlines()
        for rank in range(3):
            wanted = [f"[{rank}] {i}" for i in range(1, 50001)]
            self.assertTrue([line for line in seen if line.startswith(f"[{rank}]")] == wanted)

    def test_binary_input_reaches_rank_0_and_comes_back(self):
        data = random.Random(2).randbytes(3 << 20)
        self.assertTrue(self.output_of(MPIEXEC, *SPLIT, "cat", input=data, text=False) == data)

    def test_slow_reader_is_no_fault_and_needs_little_memory(self):
        size, memory = 32 << 20, 32 << 20
        job = self.start(*SPLIT, "head", "-c", size, "/dev/zero", env=HASTY,
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (memory, memory)))
        time.sleep(1)
        self.assertEqual(sum(map(len, iter(lambda: job.stdout.read(1 << 20), b""))), 2 * size)
        self.assertEqual(job.wait(TIME_LIMIT), 0)

    def test_reader_leaves(self):
        job = self.start(*SPLIT, "yes")
        job.stdout.close()
        self.assertEqual((job.wait(TIME_LIMIT), job.stderr.read()), (128 + SIGPIPE, b""))

    def test_terminal(self):
        launcher, terminal = pty.fork()
        if not launcher:
            signal.signal(SIGINT, signal.SIG_DFL)
            os.execv(MPIEXEC, [MPIEXEC, "--grace", "0.1", "--split-nodes", "2", "sh", "-c",
                               "trap 'echo caught' INT; read line; echo ready $line; while :; do sleep 9 & wait; done"])
        self.addCleanup(os.close, terminal)
        os.write(terminal, b"typed\n")
        self.assertIn(b"ready typed", self.read_until(terminal, b"ready", 2))
        os.write(terminal, b"\x03")
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1]), -SIGINT)
        self.assertEqual(self.read_until(terminal, b"caught", 2).count(b"caught"), 2)


class Ending(LauncherCase):
    def start_family(self, *flags, **options):
        """Returns the job, and for each rank the pids of its agent, of itself and of its daemon."""
        job = self.start(*SPLIT, *flags, *FAMILY, **options)
        lines = sorted(self.read_until(job.stdout, b"\n", 2).splitlines())
        return job, [[int(word) for word in line.split()[1:]] for line in lines]

    def assert_ends(self, job, families, status, pattern):
        errors = job.communicate(timeout=TIME_LIMIT)[1].decode()
        self.assertEqual(job.returncode, status, errors)
        self.assertRegex(errors, pattern)
        self.wait_for(lambda: all(state_of(pid) == "Z" for family in families for pid in family))

    def test_failures_name_the_host(self):
        for action, status, cause in ((f"raise={SIGSEGV:d}", 128 + SIGSEGV, "SIGSEGV"), ("abort=42", 42, "MPI_Abort"),
                                      ("exit=0", 1, "without calling MPI_Finalize")):
            result = mpiexec(*SPLIT, RANK, "init", "1:print=last words", f"1:{action}", "barrier")
            self.assert_fails(result, status, rf"rank 1.*{cause}.*\[host node1\]")
            self.assertEqual(result.stdout, "last words\n")

    def test_exit_before_init(self):
        result = mpiexec(*SPLIT, RANK, "init", "barrier", ":", "true")
        self.assert_fails(result, 1, r"rank 1 \(true\) exited without calling MPI_Init")

    def test_late_status_lets_the_others_finish(self):
        result = mpiexec(*SPLIT, RANK, "init", "finalize", "1:exit=5", "nap=200", "print=saved")
        self.assert_fails(result, 5, "rank 1 .* status 5")
        self.assertEqual(result.stdout, "saved\n")

    def test_overviews(self):
        both = "(?s)(?=.*node0:\n  rank 0 has not called)(?=.*node1:\n  rank 1 has not called)"
        job, families = self.start_family()
        job.send_signal(SIGUSR2)
        self.assertRegex(self.read_until(job.stderr, b"MPI_Init", 2).decode(), both)
        job.terminate()
        self.assert_ends(job, families, 128 + SIGTERM, "received SIGTERM")
        self.assert_fails(mpiexec(*SPLIT, "--timeout", 0.2, "sleep", 100), 124, both)

    def test_suspending_is_no_fault(self):
        job, families = self.start_family(env=HASTY, preexec_fn=os.setpgrp)
        job.send_signal(SIGTSTP)
        self.wait_for(lambda: all(state_of(family[1]) == "T" for family in families))
        time.sleep(1)
        job.send_signal(SIGCONT)
        self.wait_for(lambda: all(state_of(family[1]) == "S" for family in families))
        job.kill()
        self.assert_ends(job, families, -SIGKILL, "^$")

    def test_host_dies(self):
        for number, cause in (SIGKILL, "killed by signal 9"), (SIGSTOP, "no answer"):
            job, families = self.start_family(env=HASTY)
            os.kill(families[1][0], number)
            self.assert_ends(job, families, 1, f"(?s)^weft: lost host node1: .*{cause}")

    def test_scheduler_ends_an_agent(self):
        job = self.start(*SPLIT, "true", ":", *shell(
            "trap 'sleep 0.2; echo saved; exit' TERM; kill $(cut -d' ' -f4 /proc/$PPID/stat);"
            "sleep 100 >&- 2>&- & wait"))
        self.assertEqual(self.read_until(job.stdout, b"\n"), b"saved\n")
        self.assert_ends(job, [], 128 + SIGTERM, r"agent has received SIGTERM \[host node1\]")

    def test_agents_give_up_on_a_silent_root(self):
        job, families = self.start_family(env=HASTY)
        with open(f"/proc/{job.pid}/task/{job.pid}/children") as children:
            root = int(children.read())
        os.kill(root, SIGSTOP)
        self.wait_for(lambda: all(state_of(pid) == "Z" for family in families for pid in family))
        os.kill(root, SIGCONT)
        self.assert_ends(job, families, 1, "no longer hears from mpiexec")


if __name__ == "__main__":
    unittest.main()
