"""Programs that are slow, large or short of room run to their end, or are told what they lack."""
import re

from installation import run
from scenarios import ScenarioCase, main

RELIEVED = "^weft: warning: the program depends on sends being buffered.*\n  rank 0 waits in MPI_Send"


class Strains(ScenarioCase):
    program = "mishaps.strains"

    def test_slow_compute(self):
        self.succeeds(4, "slow_compute", 800)

    def test_slow_sleep(self):
        self.succeeds(4, "slow_sleep", 1200)

    def test_stopped_rank(self):
        self.succeeds(2, "stopped_rank", 1200)

    def test_late_thread(self):
        self.succeeds(2, "late_thread", 1200)

    def test_threads_that_all_wait_are_deadlocked(self):
        result = self.job(2, "stuck_threads")
        self.assert_fails(result, 1, r"ranks 0-1 wait in MPI_Probe\(source=MPI_ANY_SOURCE, tag=9")
        self.assertIn("rank 1 waits in MPI_Recv(source=0", result.stderr)

    def job_with_vcis(self, count, *words):
        """Runs two ranks, checks how many VCIs they opened, and gives the result without the log."""
        result = self.job(2, *words, variables={"WEFT_LOG": "vci"})
        self.assertEqual(len(re.findall(r"rank 0 vci: VCI \d is open", result.stderr)), count)
        result.stderr = re.sub(r"weft: [0-9.]+ rank \d vci: .*\n", "", result.stderr)
        return result

    def test_threads_on_several_vcis_are_deadlocked(self):
        result = self.job_with_vcis(3, "stuck_on_duplicates")
        self.assert_fails(result, 1, "hint: rank 1 holds an unreceived message from rank 0 with tag 5")
        self.assertRegex(result.stderr, r"rank 0 waits in MPI_Recv\(source=1, tag=3, [abc]\)")
        self.assertRegex(result.stderr, r"rank 1 waits in MPI_Recv\(source=0, tag=3, [abc]\)")

    def test_sends_are_buffered_in_any_vci(self):
        self.assert_fails(self.job_with_vcis(1, "head_to_head_on_duplicate", 200000), 0, RELIEVED)

    def test_the_log_has_only_the_topics_that_are_named(self):
        log = self.job(2, "head_to_head", 200000, variables={"WEFT_LOG": " Proto, net"}).stderr
        self.assertRegex(log, r"rank 0 proto: send \d+: RTS to peer \d+ for 1600000 bytes with tag 0\n")
        self.assertRegex(log, r"rank 1 proto: receive \d+: CTS to send")
        self.assertNotIn(" shm: ", log)
        self.assertEqual(self.job(2, "head_to_head", 1000).stderr, "")
        self.assert_fails(self.job(2, "head_to_head", 1, variables={"WEFT_LOG": "protocol"}), 1,
                          "WEFT_LOG names 'protocol', but the topics are net, proto")

    def test_near_stalls(self):
        self.succeeds(3, "near_stalls", 10)

    def test_a_waiting_rank_rarely_wakes(self):
        self.succeeds(4, "idle_wait", 1200)

    def test_large_sends_head_to_head_are_buffered(self):
        for ranks in 1, 2, 5:
            self.assert_fails(self.job(ranks, "head_to_head", 200000), 0, RELIEVED + f".*{self.at('send first')}")

    def test_stalls_across_nodes(self):
        nodes = ["--split-nodes", 2]
        result = self.job(3, "head_to_head", 2000000, flags=nodes)
        self.assert_fails(result, 0, f"being buffered.*\n on host node0:\n.*{self.at('send first')}")
        self.assertEqual(result.stderr.count("warning"), 1)
        result = self.job(3, "near_stalls", 4, flags=nodes)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_small_sends_head_to_head_need_no_warning(self):
        self.succeeds(2, "head_to_head", 100)

    def test_check_refuses_any_dependence_on_buffering(self):
        self.assert_fails(self.job(2, "head_to_head", 1, flags=["--check"]), 1, "check failed: .* being buffered")

    def test_flow_control_gives_way(self):
        self.assert_fails(self.job(2, "flood_each_other", 5000, variables={"WEFT_UNEXPECTED_LIMIT": "1M"}), 0, RELIEVED)

    def test_flood(self):
        self.succeeds(3, "flood", 200000)

    def test_many_comms(self):
        self.succeeds(2, "many_comms", 100000)

    def test_huge_type(self):
        self.succeeds(1, "huge_type")

    def test_many_ranks(self):
        self.succeeds(128, "many_ranks")

    def test_output_lines(self):
        expected = [f"{rank} {i} " + chr(ord("a") + rank) * (1 + i % 200) for rank in range(8) for i in range(2000)]
        self.assertEqual(sorted(self.succeeds(8, "output_lines").splitlines()), sorted(expected))

    def test_read_stdin(self):
        self.succeeds(2, "read_stdin", 5000, input="".join(f"{i}\n" for i in range(5000)))

    def test_fork_system(self):
        self.succeeds(2, "fork_system")

    def test_the_size_of_dev_shm_cannot_matter(self):
        self.succeeds(8, "without_dev_shm")

    def test_no_process_vm(self):
        self.succeeds(4, "no_process_vm")

    def test_no_memory(self):
        self.assert_fails(run(self.path, "no_memory"), 1, "MPI_Init.*\n.*shared memory: Cannot allocate memory")

    def test_no_descriptors(self):
        self.assert_fails(run(self.path, "no_descriptors"), 1, "MPI_Init.*\n.*Too many open files")


if __name__ == "__main__":
    main()
