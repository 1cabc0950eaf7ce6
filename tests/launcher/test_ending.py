"""Failures and signals: the message, the exit status, and that nothing is left."""
import os
import pty
import signal
import unittest
from pathlib import Path
from signal import SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGTERM, SIGTSTP, SIGUSR1

from installation import MPIEXEC, TIME_LIMIT, run
from launching import RANK, LauncherCase, mpiexec, shell, state_of

# Prints the pids of a wrapper, of a daemon that it has started, and of the rank.
FAMILY = shell('echo $$; (setsid sleep 100 >/dev/null 2>&1 & echo $!); "$0" init barrier \'system=echo $PPID\' "$@"; :')


def failing(*actions, program=(RANK,)):
    return mpiexec("-n", 3, *program, "init", "barrier", *actions, "barrier", "finalize")


class Failures(LauncherCase):
    def test_signal(self):
        self.assert_fails(failing(f"2:raise={SIGSEGV:d}"), 128 + SIGSEGV, "rank 2 .* killed by SIGSEGV")
        self.assert_fails(failing(f"1:raise={SIGKILL:d}"), 128 + SIGKILL, "rank 1 .* killed by SIGKILL")

    def test_exit_without_finalize(self):
        self.assert_fails(failing("1:exit=0"), 1, "rank 1 .* without calling MPI_Finalize")
        self.assert_fails(failing("1:exit=7"), 7, "rank 1 .* status 7")

    def test_abort(self):
        for code, status in (42, 42), (0, 0), (256, 1), (-1, 255):
            result = failing("1:print=last words", f"1:abort={code}")
            self.assert_fails(result, status, "MPI_Abort")
            self.assertEqual(result.stdout, "last words\n")
            self.assert_fails(run(RANK, "init", f"abort={code}"), status, "MPI_Abort")

    def test_mistake_of_every_rank_is_reported_once(self):
        result = mpiexec("-n", 4, RANK, "barrier")
        self.assertNotEqual(result.returncode, 0)
        self.assertEqual(result.stderr.count("weft: "), 1, result.stderr)

    def test_exit_before_init(self):
        for first, second in ("nap=0", "nap=50"), ("nap=50", "nap=0"):
            result = mpiexec(RANK, first, "init", "barrier", ":", RANK, second)
            self.assert_fails(result, 1, "rank 1 .* without calling MPI_Init")
        self.assert_fails(mpiexec("sleep", 100, ":", "false"), 1, r"rank 1 \(false\) exited with status 1")

    def test_status_after_finalize_lets_the_others_finish(self):
        result = mpiexec("-n", 2, RANK, "init", "finalize", "1:exit=5", "nap=300", "print=saved")
        self.assert_fails(result, 5, "rank 1 .* status 5")
        self.assertEqual(result.stdout, "saved\n")

    def test_under_a_wrapper(self):
        crash, lingering = f"2:raise={SIGSEGV:d}", shell('"$0" "$@"; sleep 100')
        self.assert_fails(failing(crash, program=shell('"$0" "$@"; exit $?')), 128 + SIGSEGV, "rank 2 .*SIGSEGV")
        self.assert_fails(failing(crash, program=lingering), 1, "rank 2 ended without calling MPI_Finalize")
        self.assert_fails(failing("0:abort=9", program=lingering), 9, "MPI_Abort")

    def test_timeout_ends_ranks_that_ignore_sigterm(self):
        self.assert_fails(mpiexec("--timeout", 0.1, "-n", 2, *shell("trap '' TERM; sleep 100")), 124, "timeout of 0.1")


class Signals(LauncherCase):
    def start_family(self, *actions, **options):
        job = self.start("--grace", 0.2, "-n", 2, *FAMILY, *actions, "print=ready", "hang", **options)
        return job, [int(word) for word in self.read_until(job.stdout, b"ready", 2).split() if word.isdigit()]

    def assert_gone(self, pids, count=6):
        self.assertEqual([state_of(pid) for pid in pids], ["Z"] * count)

    def test_ending_signals(self):
        for number, status in (SIGINT, -SIGINT), (SIGTERM, 128 + SIGTERM), (SIGHUP, 128 + SIGHUP):
            job, pids = self.start_family(f"catch={number:d}", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
            job.send_signal(number)
            output, errors = job.communicate(timeout=TIME_LIMIT)
            self.assertEqual((job.returncode, output), (status, b"caught\n" * 2))
            self.assertIn(number.name, errors.decode())
            self.assert_gone(pids)

    def test_other_signals_leave_the_job_running(self):
        job, _ = self.start_family(f"catch={SIGUSR1:d}", preexec_fn=lambda: signal.signal(SIGHUP, signal.SIG_IGN))
        for _ in range(2):
            job.send_signal(SIGHUP)
            job.send_signal(SIGUSR1)
            self.read_until(job.stdout, b"caught", 2)
        job.terminate()
        self.assertEqual(job.wait(TIME_LIMIT), 128 + SIGTERM)

    def test_suspending(self):
        job = self.start(RANK, "init", "system=echo $PPID", "hang", preexec_fn=os.setpgrp)
        pids = job.pid, int(self.read_until(job.stdout, b"\n"))
        job.send_signal(SIGTSTP)
        self.wait_for(lambda: all(state_of(pid) == "T" for pid in pids))
        job.send_signal(SIGCONT)
        self.wait_for(lambda: all(state_of(pid) == "S" for pid in pids))

    def test_launcher_is_killed(self):
        for kill in os.kill, os.killpg:
            job, pids = self.start_family(start_new_session=True)
            kill(job.pid, SIGKILL)
            job.communicate(timeout=TIME_LIMIT)
            self.assert_gone(pids)

    def test_supervisor_is_killed(self):
        job, pids = self.start_family()
        stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in pids]
        os.kill(next(int(stat[3]) for stat in stats if stat[1] == "(sh)"), SIGKILL)
        self.assertEqual(job.wait(TIME_LIMIT), 128 + SIGKILL)
        self.assert_gone(pids)

    def test_detached_children_outlive_a_successful_job(self):
        """They hold the ranks' output, and write to it after mpiexec has gone. Other children are ended."""
        script = ("sleep 100 >/dev/null 2>&1 & echo $!; "
                  "setsid sh -c 'for i in $(seq 3000); do [ -e go ] && break; sleep 0.01; done; "
                  "seq 100000 && : > done$WEFT_JOB_RANK' &")
        for flags in [], ["--split-nodes", 2]:
            folder = self.folder / str(len(flags))
            folder.mkdir()
            self.assert_gone(self.lines_of(*flags, "-n", 2, *shell(script), cwd=folder), 2)
            (folder / "go").touch()
            self.wait_for(lambda: len(list(folder.glob("done*"))) == 2)

    def test_detached_children_end_with_a_job_that_fails_later(self):
        for flags in [], ["--split-nodes", 2]:
            result = mpiexec(*flags, *shell("setsid sleep 100 & echo $!"), ":", *shell("sleep 0.3; exit 3"))
            self.assertEqual(result.returncode, 3)
            self.assert_gone(result.stdout.split(), 1)

    def test_terminal(self):
        launcher, terminal = pty.fork()
        if not launcher:
            signal.signal(SIGINT, signal.SIG_DFL)
            os.execv(MPIEXEC, [MPIEXEC, "--grace", "0.2", "-n", "2", RANK, "init", f"catch={SIGINT:d}", "0:read",
                               "barrier", "print=ready", "hang"])
        self.addCleanup(os.close, terminal)
        os.write(terminal, b"typed\n")
        self.read_until(terminal, b"ready", 2)
        os.write(terminal, b"\x03")
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1]), -SIGINT)
        self.assertEqual(self.read_until(terminal, b"caught", 2).count(b"caught"), 2)


if __name__ == "__main__":
    unittest.main()
