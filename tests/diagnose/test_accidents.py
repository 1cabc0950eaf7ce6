"""What a user is told of a crash or a hang, and what a debugger sees."""
import re
import signal

from installation import MPICC, MPIEXEC, run
from mock_pmi import MockLauncher
from scenarios import ScenarioCase, main

DEADLOCK = "^weft: deadlock: no rank can continue\n"
NODES = ["--split-nodes", 2]
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]


class Accidents(ScenarioCase):
    program = "diagnose.accidents"

    def crashes(self, ranks, words, pattern, number=signal.SIGSEGV, **options):
        self.assert_fails(self.job(ranks, *words.split(), **options), 128 + number, pattern)

    def store_stack(self):
        caller = self.at("store's caller")
        return f"    in store{self.at('store')}\n    in null_pointer{caller}\n    in run_scenario at .*\n    in main at"

    def test_crash_has_its_stack(self):
        cause = ".*\n  it tried to (write to|use) address 0, through a null pointer\n"
        self.crashes(3, "null_pointer 2", "^weft: rank 2 .* SIGSEGV" + cause + self.store_stack())
        self.crashes(3, "null_pointer 2", "^weft: rank 2 .* SIGSEGV" + cause + self.store_stack(), flags=NODES)
        self.crashes(8, "null_pointer 0", self.store_stack())
        self.assert_fails(run(self.path, "null_pointer"), -signal.SIGSEGV, "rank 0 .*" + cause + self.store_stack())

    def test_crash_of_a_rank_that_the_job_outlives(self):
        result = self.job(2, "null_pointer", 0, flags=["--with-ft", "ulfm"])
        self.assertEqual(len(re.findall(self.store_stack(), result.stderr)), 2, result.stderr)
        self.assertRegex(result.stderr, "^weft: rank .*SIGSEGV.*; the job goes on without it\n")

    def test_crash_with_no_usable_stack_or_heap(self):
        self.crashes(1, "null_function", f"in null_function{self.at('null call')}")
        self.crashes(1, "endless_recursion", "stack has overflowed.*\n(    in descend at .*\n){16}    ...\n$")
        result = self.job(1, "damaged_heap")
        self.assertRegex(result.stderr, rf"in \w*free \(libc.*\n    in damaged_heap{self.at('damaged')}")

    def test_crash_names_the_buffer(self):
        short = r" is too small.*: the address is 4\d\d\d bytes into 4096 x MPI_INT, which need 16384\n"
        pending = r"buf of the pending receive \(source=0, tag=5, MPI_COMM_WORLD\)" + short
        # The progress thread takes the message if the rank's own has lost its core.
        self.crashes(2, "short_receive", f"in MPI_Recv\n  buf{short}    in MPI_Recv\n    in \\w+{self.at('short')}|"
                                         f"in background progress\n  {pending}")
        self.crashes(2, "short_receive 1", pending)
        self.crashes(2, "short_receive 2", pending)
        self.crashes(2, "short_operand", "in MPI_Allreduce\n  sendbuf( or recvbuf)? is too small")
        self.crashes(2, "short_operand 1", "in MPI_Allreduce\n  (sendbuf or )?recvbuf is too small")

    def test_the_programs_handler_stays(self):
        self.assert_fails(self.job(1, "own_handler"), 7, "exited with status 7 without calling MPI_Finalize\n$")

    def test_error_shows_callers(self):
        caller = self.at("wrapper's caller")
        self.assert_fails(self.job(2, "wrapped_error"), 1, f"MPI_Send{self.at('wrapped')}: .*\n.*\n  called from "
                          f"wrapped_error{caller}, run_scenario at .*, main at accidents.c:\\d+\n$")

    def test_lines_from_clang(self):
        (self.folder / "c.c").write_text("#include <mpi.h>\nstatic void send(void) { MPI_Barrier(MPI_COMM_NULL); }\n"
                                         "int main(void) { MPI_Init(0, 0);\nsend();\nreturn MPI_Finalize(); }")
        self.output_of(MPICC, "-cc=clang", "-O2", "-g", "c.c", cwd=self.folder)
        self.assert_fails(run(self.folder / "a.out"), 1, "MPI_Barrier at c.c:2: .*\n.*\n  called from main at c.c:4")

    def test_timeout_merges_stacks(self):
        caller = self.at("spin's caller")
        self.assert_fails(self.job(3, "busy", flags=["--timeout", 1]), 124,
                          rf"  ranks 1-2 run outside MPI, .*\n    in spin at .*\n    in busy{caller}\n")

    def test_error_stops_in_a_debugger(self):
        result = run(MPIEXEC, "-n", 1, *GDB, "-ex", "run", "-ex", "bt", "--args", self.path, "wrapped_error")
        self.assertRegex(result.stdout, r"SIGTRAP[\s\S]* in send_wrapper [\s\S]* in wrapped_error ")
        self.assertIn("dest is 99", result.stderr)

    def test_mpir(self):
        for flags in [], NODES:
            commands = ["starti", "set var MPIR_being_debugged = 1", "break MPIR_Breakpoint", "continue",
                        "print MPIR_debug_state", "print MPIR_proctable_size", "print MPIR_proctable[2]",
                        'eval "shell sleep 0.2; cat /proc/%d/comm", MPIR_proctable[2].pid', "continue"]
            result = run(*GDB, *(word for command in commands for word in ("-ex", command)), "--args", MPIEXEC,
                         *flags, "-n", 3, "sh", "-c", f"{self.path} slow_rank 9; true")
            self.assertRegex(result.stdout, r'\$1 = 1\n\$2 = 3\n\$3 = {host_name = \S+ "\S+", executable_name = '
                             r'\S+ "sh", pid = \d+}\ndiagnose.accide\n[\s\S]*exited normally')

    def test_mpir_after_attaching(self):
        job = self.start(2, "receive_first", WEFT_DEADLOCK="warn")
        pid = re.search(r"rank 1 .*\n.*\n +pid (\d+)", self.read_until(job.stderr, " on ", 2))[1]
        result = run(*GDB, "-p", job.pid, "-ex", "print MPIR_proctable[MPIR_proctable_size - 1].pid")
        if "Operation not permitted" in result.stderr:
            self.skipTest("this system lets a debugger attach only to its own children")
        self.assertIn(f"$1 = {pid}\n", result.stdout)

    def test_parked_threads_do_not_hide_a_deadlock(self):
        self.assert_fails(self.job(2, "parked_threads"), 1, DEADLOCK + "  rank 0 waits in MPI_Recv")

    def test_wait_for_a_rank_that_finalizes(self):
        for number, flags in (0, []), (1, []), (0, NODES):
            self.assert_fails(self.job(4, "early_finalize", number, flags=flags), 1,
                              DEADLOCK + "[\\s\\S]*rank 3 waits in MPI_Finalize")

    def test_threads_that_can_help_are_awaited(self):
        self.succeeds(2, "helpful_thread")
        self.succeeds(2, "cancelling_thread")

    def test_a_thread_that_a_signal_can_wake_is_awaited(self):
        self.succeeds(2, "helpful_thread", 1)

    def test_polling_gets_a_warning(self):
        job = self.start(3, "polling")
        report = self.read_until(job.stderr, "pids ")
        self.assertRegex(report, "^weft: warning: this looks like a deadlock.*\n  rank 0 waits in MPI_Recv.*\n.*\n"
                         r"    pid \d+ on \S+\n  ranks 1-2 poll with MPI_Test\(source=0, tag=4, MPI_COMM_WORLD\)" +
                         self.at("test"))
        self.assertIsNone(job.poll())

    def elsewhere(self, ranks, mapping, *words):
        return MockLauncher(ranks, f"(vector,({mapping}))").run(self.path, *words, variables={"WEFT_INTERFACE": "lo"})

    def test_nodes_of_another_launcher(self):
        result = self.elsewhere(3, "0,3,1", "receive_first")
        self.assertRegex(result.stderr, DEADLOCK + "".join(rf" on host \S+:\n  rank {rank} waits in MPI_Recv.*\n.*\n"
                                                           for rank in range(3)))

    def test_nodes_of_another_launcher_go_on_if_they_can(self):
        self.assert_fails(self.elsewhere(2, "0,2,1", "send_first"), 0, "depends on sends being buffered")
        for slow in 0, 3:
            result = self.elsewhere(4, "0,2,2", "slow_rank", slow)
            self.assertEqual((result.returncode, result.stderr), (0, ""))


if __name__ == "__main__":
    main()
