"""What a user is told of a mistake or a fault."""
import os
import select
import shutil
import signal
import subprocess

from installation import MPIEXEC, TIME_LIMIT, run
from scenarios import CALLERS, ScenarioCase, main

DEADLOCK = "^weft: deadlock: no rank can continue\n"


class Mistakes(ScenarioCase):
    program = "mishaps.mistakes"

    def receive(self, rank, source):
        call = rf"MPI_Recv\(source={source}, tag=0, MPI_COMM_WORLD\)"
        return f"  rank {rank} waits in {call}{self.at('recv first')}\n{CALLERS}"

    def test_recv_recv(self):
        self.assert_fails(self.job(2, "recv_recv"), 1, DEADLOCK + self.receive(0, 1) + self.receive(1, 0) + "$")

    def test_deadlock_across_nodes(self):
        nodes = ["--split-nodes", 2]
        self.assert_fails(self.job(2, "recv_recv", flags=nodes), 1, DEADLOCK + " on host node0:\n" +
                          self.receive(0, 1) + " on host node1:\n" + self.receive(1, 0) + "$")
        self.assert_fails(self.job(2, "wrong_tag", 1 << 20, flags=nodes), 1, "rank 1 holds .* with tag 17\n$")

    def test_crossed_locks_across_nodes(self):
        lines = (rf" on host node{rank}:\n  rank {rank} waits in MPI_Win_lock\(a lock .* of rank {1 - rank} on .*"
                 rf"{self.at('second lock')}\n{CALLERS}" for rank in range(2))
        self.assert_fails(self.job(2, "crossed_locks", flags=["--split-nodes", 2]), 1, DEADLOCK + "".join(lines) + "$")

    def test_deadlock_without_a_launcher(self):
        self.assert_fails(run(self.path, "recv_recv"), 1, DEADLOCK + self.receive(0, 0) + "$")

    def test_a_large_deadlock_has_a_short_report(self):
        lines = "".join(self.receive(rank, rank + 1) for rank in range(4))
        self.assert_fails(self.job(100, "recv_recv"), 1,
                          DEADLOCK + lines + r"  ranks 4-99 wait in MPI_Recv\(\.\.\.\)"
                          f"{self.at('recv first')}\n{CALLERS}$")

    def test_ssend_ssend(self):
        self.assert_fails(self.job(2, "ssend_ssend"), 1,
                          DEADLOCK + rf"  rank 0 waits in MPI_Ssend\(dest=1, .*{self.at('ssend first')}\n{CALLERS}"
                          "  rank 1 ")

    def test_wrong_tag(self):
        for size in 4, 1 << 20:
            self.assert_fails(self.job(2, "wrong_tag", size), 1,
                              DEADLOCK + f"  rank 0 waits in MPI_Finalize at .*\n{CALLERS}"
                              rf"  rank 1 waits in MPI_Recv\(source=0, tag=71.*\n{CALLERS}"
                              "  hint: rank 1 holds an unreceived message from rank 0 with tag 17\n$")

    def test_the_hint_is_the_nearest_message(self):
        self.assert_fails(self.job(2, "wrong_communicator"), 1, "from rank 0 with tag 5 on another communicator\n$")

    def test_the_hint_knows_partitioned_sends(self):
        self.assert_fails(self.job(2, "lone_partitions"), 1, "unreceived MPI_Psend_init from rank 0 with tag 6\n$")

    def test_leaders_differ_in_tag(self):
        result = self.job(2, "leaders_differ_in_tag")
        self.assert_fails(result, 1, DEADLOCK + r"  rank 0 waits in MPI_Intercomm_create\(waiting for world rank 1\)")
        self.assertIn("call to create a communicator from world rank 1 with tag 8\n", result.stderr)

    def test_skipped_barrier(self):
        result = self.job(4, "skipped_barrier")
        self.assert_fails(result, 1, rf"in MPI_Barrier\(MPI_COMM_WORLD, waiting for rank 2\){self.at('barrier')}")
        self.assertIn("rank 2 waits in MPI_Finalize", result.stderr)

    def test_unmatched_fence(self):
        self.assert_fails(self.job(2, "unmatched_fence"), 1, DEADLOCK + "  rank 0 waits in MPI_Win_fence")

    def test_skipped_write(self):
        self.assert_fails(self.job(2, "skipped_write", cwd=self.folder), 1,
                          DEADLOCK + "  rank 0 waits in MPI_File_write")

    def test_detection_can_be_turned_off(self):
        result = self.job(2, "recv_recv", flags=("--timeout", 1.5), variables={"WEFT_DEADLOCK": "off"})
        self.assert_fails(result, 124, "timeout of 1.5 s\n  rank")

    def test_a_deadlock_can_be_left_for_a_debugger(self):
        job = self.start(2, "recv_recv", WEFT_DEADLOCK="warn")
        self.read_until(job.stderr, "rank 1 waits")
        job.terminate()
        self.assertEqual(job.wait(TIME_LIMIT), 128 + signal.SIGTERM)

    def test_short_buffer(self):
        self.assert_fails(self.job(2, "short_buffer"), 1,
                          rf"^weft: rank 1: MPI_Recv{self.at('short')}: message truncated \(MPI_ERR_TRUNCATE\)\n"
                          r"  rank 0 sent 400 bytes with tag 7 on MPI_COMM_WORLD, but the buffer holds 40")

    def test_bad_rank(self):
        self.assert_fails(self.job(2, "bad_rank", 1), 1, rf"rank 1: MPI_Send{self.at('bad rank')}: .*\n  dest is 2")

    def test_one_error_on_many_ranks_is_told_once(self):
        self.assert_fails(self.job(100, "bad_rank", 0), 1, "dest is 100")

    def test_no_place_without_debug_information(self):
        bare = self.folder / "a program; $(with) 'no' symbols"
        self.output_of("strip", "-o", bare, self.path)
        self.assert_fails(run(bare, "bad_rank"), 1, "^weft: rank 0: MPI_Send: invalid rank")
        shutil.copy(self.path, bare)
        self.assert_fails(run(bare, "bad_rank"), 1, self.at("bad rank"))

    def test_error_string_has_the_detail(self):
        self.assertRegex(self.succeeds(2, "returned_error"),
                         rf"MPI_ERR_COUNT\): rank 1: MPI_Send{self.at('returned')}: count is -3")

    def test_bad_handles(self):
        for scenario, detail in [("uncommitted_type", "commit"), ("stale_type", "freed"), ("stale_comm", "freed")]:
            self.assert_fails(self.job(2, scenario), 1, f"rank 1: MPI_Send at .*\n.*{detail}")

    def test_before_init(self):
        self.assert_fails(self.job(2, "before_init"), 1, "^weft: MPI_Comm_rank at .*\n  MPI_Init has not been called")

    def test_no_finalize(self):
        self.assert_fails(self.job(2, "no_finalize"), 1, "rank 1 .* without calling MPI_Finalize")

    def test_a_child_that_communicates_fails_alone(self):
        self.assert_fails(self.job(1, "child_communicates"), 0, r"a child of rank 0: MPI_Barrier.*\n.*fork\(\)")

    def test_killed_rank(self):
        for number in signal.SIGSEGV, signal.SIGKILL:
            self.assert_fails(self.job(4, "die_in_collective", int(number)), 128 + number, f"rank 2 .* {number.name}")

    def test_abort_code(self):
        self.assert_fails(self.job(4, "abort_code"), 42, f"rank 2: MPI_Abort{self.at('abort')}: .* code 42")

    def test_no_rank_outlives_a_signalled_launcher(self):
        for number in signal.SIGINT, signal.SIGKILL:
            job = self.start(4, "linger")
            ranks = [os.pidfd_open(int(pid)) for pid in self.read_until(job.stdout, "\n", 4).split()]
            job.send_signal(number)
            self.assertEqual(job.wait(TIME_LIMIT), -number)
            for rank in ranks:
                self.assertTrue(select.select([rank], [], [], TIME_LIMIT)[0])
                os.close(rank)

    def test_sigusr2_shows_the_ranks_and_ends_nothing(self):
        job = self.start(4, "linger")
        self.read_until(job.stdout, "\n", 4)
        for _ in range(10 * TIME_LIMIT):
            with self.assertRaises(subprocess.TimeoutExpired):
                job.wait(0.1)
            job.send_signal(signal.SIGUSR2)
            if "1-3 wait" in (report := self.read_until(job.stderr, "weft: ")):
                break
        # Some containers let no process read another's memory.
        self.assertRegex(report, "^weft: what the ranks are doing:\n"
                         f"  rank 0 (is running|runs outside MPI, after MPI_Comm_size{self.at('last call')})\n"
                         r"(    in .*\n)*    pid \d+ on \S+\n"
                         rf"  ranks 1-3 wait in MPI_Recv\(source=0, tag=3, MPI_COMM_WORLD\){self.at('linger')}\n"
                         rf"{CALLERS}    pids \d+ \d+ \d+ on \S+\n$")

    def test_timeout_from_the_environment(self):
        self.assert_fails(self.job(2, "linger", variables={"MPIEXEC_TIMEOUT": "0.3"}), 124, "of 0.3 s\n  rank")

    def test_program_of_another_mpi(self):
        (self.folder / "other.c").write_text("void other(void) {}")
        (self.folder / "main.c").write_text("#include <unistd.h>\nvoid other(void);\n"
                                            "int main(int n, char **words) { other(); return n > 1 && pause(); }")
        self.output_of("cc", "-shared", "-fPIC", "other.c", "-o", "libmpi.so.40", cwd=self.folder)
        self.output_of("cc", "main.c", "-L.", "-l:libmpi.so.40", "-Wl,--disable-new-dtags,-rpath,$ORIGIN", "-o", "main",
                       cwd=self.folder)
        self.assert_fails(run(MPIEXEC, "-n", 3, self.folder / "main"), 1, r"main uses Open MPI \(libmpi.so.40")
        self.assertEqual(self.output_of(MPIEXEC, "-n", 1, self.folder / "main"), "")
        self.output_of("cc", "-shared", "-fPIC", "other.c", "-o", "libmpi.so.20", cwd=self.folder)
        self.output_of("cc", "main.c", "-L.", "-l:libmpi.so.20", "-Wl,-rpath,$ORIGIN", "-o", "main", cwd=self.folder)
        self.assert_fails(run(MPIEXEC, "-n", 3, self.folder / "main", "wait"), 1,
                          r"main uses another MPI library \(.*libmpi.so.20\)")

    def test_launcher_of_another_mpi(self):
        for rank in "0", "1":
            result = run(self.path, "no_finalize",
                         variables={"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": rank})
            self.assert_fails(result, 1, "Open MPI's launcher has started this program as 2 processes")


if __name__ == "__main__":
    main()
