"""mpiexec --check, --profile and --trace."""
import json
import re
from collections import Counter

from installation import MPIEXEC, run
from scenarios import ScenarioCase, main


class Modes(ScenarioCase):
    program = "diagnose.rules"

    def refused(self, ranks, words, *patterns):
        result = self.job(ranks, *words.split(), flags=["--check"])
        for pattern in patterns:
            self.assert_fails(result, 1, pattern)

    def test_signatures(self):
        for count in 1, 1000, 100000:
            self.refused(2, f"int_as_float {count}", f"rank 1: MPI_Recv{self.at('as float')}: check failed: the data",
                         f"rank 0 sent {4 * count} bytes of MPI_INT with tag 3 .* {count} x MPI_FLOAT")
        self.refused(2, "late_mismatch", "4 bytes of MPI_INT")
        self.refused(2, "swapped_fields", f"MPI_Irecv{self.at('swapped')}: .*\n.*24 bytes of mixed types")
        self.succeeds(2, "int_as_float", 1)

    def test_send_buffer_changed(self):
        self.refused(2, "changed_buffer", f"rank 1: MPI_Wait.* was changed.*\n.*MPI_Isend{self.at('in flight')}")
        self.refused(2, "changed_buffer 1", "rank 1: MPI_Wait.* was changed.*\n.*MPI_Send_init")

    def test_overlapping_receives(self):
        for number, call in enumerate(["MPI_Irecv", "MPI_Recv"]):
            self.refused(1, f"overlapping_receives {number}", f"{call} at .* overlap\n.*{self.at('first receive')}")

    def test_collectives(self):
        self.refused(2, "mixed_collectives", "make different collective calls",
                     f"rank 0 calls MPI_Bcast{self.at('bcast')}", f"rank 1 calls MPI_Reduce{self.at('reduce')}")
        self.refused(2, "different_roots", "different roots", "rank 0 calls .*root 0", "rank 1 calls .*root 1")
        self.refused(5, "different_operations", "different operations", "rank 3 calls MPI_Iallreduce.*MPI_MAX")
        self.refused(2, "different_roots_in_a_loop 4000", "different roots|calls that differ, shortly before")
        self.refused(2, "different_sizes", "different amounts", "rank 1 .* 8 bytes")
        self.refused(2, "different_types", "different datatypes", "rank 0 .* of MPI_FLOAT")

    def test_collectives_whose_arguments_differ(self):
        for number, pattern in enumerate([
                f"different amounts.*\n  rank 1 calls MPI_Gatherv{self.at('gatherv')}, root 0, and sends 4 bytes",
                "different datatypes\n.*\n  rank 0 calls MPI_Alltoallw.* expects 8 bytes of MPI_FLOAT",
                "MPI_Iscatterv.* different datatypes", "different amounts", "sends 2 x MPI_FLOAT, but expects 2 x",
                "different datatypes\n  remote rank 0 calls MPI_Bcast", "roots that do not match",
                "MPI_Neighbor_alltoallv.* different amounts"]):
            self.refused(2, f"varied {number}", pattern)

    def test_overlap_within_a_call(self):
        for number, pattern in enumerate(["sendbuf overlaps recvbuf", "block 0 of recvbuf overlaps block 1 of recvbuf",
                                          "MPI_Sendrecv.*\n  sendbuf overlaps recvbuf", "datatype overlaps itself"]):
            self.refused(2, f"overlap {number}", pattern)

    def test_signatures_of_other_sends(self):
        for number in range(4):
            self.refused(2, f"other_sends {number}", "send and its receive differ\n.*MPI_FLOAT")

    def test_what_is_left(self):
        for words in "unreceived", "unreceived 1":
            self.refused(2, words, "rank 1: MPI_Finalize.* never received\n.*from rank 0 with tag 8, of 12 bytes")
        self.refused(2, "unfinished", f"never completed\n  it came from MPI_Irecv{self.at('unfinished')}")

    def test_leaks_are_warnings_and_are_told_once(self):
        result = self.job(6, "leaks", flags=["--check"])
        self.assertEqual((result.returncode, result.stderr.count("\n")), (0, 2), result.stderr)
        self.assertRegex(result.stderr, f"never freed 3 datatypes from MPI_Type_contiguous{self.at('leaked types')}")
        self.assertRegex(result.stderr, f"never freed 1 communicator from MPI_Comm_dup{self.at('leaked comm')}")

    def test_correct_programs_pass(self):
        self.succeeds(2, "near_misses", flags=["--check"])

    def test_ranks_agree_on_the_modes(self):
        self.output_of(MPIEXEC, "-env", "WEFT_CHECK", "on", self.path, "near_misses", ":", self.path, "near_misses")

    def test_profile(self):
        self.check_profile()
        self.check_profile("--split-nodes", 2)

    def check_profile(self, *flags):
        result = self.job(3, "measured", 7, flags=["--profile", *flags])
        self.assert_fails(result, 0, r"^weft: profile of 3 ranks: [\s\S]*outside MPI: .* imbalance \d+%\n$")
        rows = {name: (int(calls), int(size))
                for name, calls, size in re.findall(r"(MPI_\w+) +(\d+) +(\d+)", result.stderr)}
        self.assertEqual(rows, {"MPI_Send": (7, 280), "MPI_Recv": (7, 280), "MPI_Allreduce": (3, 36),
                                "MPI_Barrier": (3, 0), "MPI_Comm_rank": (3, 0), "MPI_Comm_size": (3, 0)})

    def test_profile_without_a_launcher(self):
        self.assert_fails(run(self.path, "measured", variables={"WEFT_PROFILE": "on"}), 0, "profile of 1 rank:")

    def test_trace(self):
        (self.folder / "a trace").write_text("older and longer" * 100000)
        self.succeeds(3, "measured", 2000, flags=["--trace", "a trace", "-wdir", "/"], cwd=self.folder)
        events = json.loads((self.folder / "a trace").read_text())
        ranks = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
        calls = [event for event in events if event["ph"] == "X"]
        counts = Counter((ranks[call["pid"]], call["name"], call["args"]["bytes"]) for call in calls)
        self.assertEqual([counts["rank 0", "MPI_Send", 40], counts["rank 1", "MPI_Recv", 40],
                          counts["rank 2", "MPI_Allreduce", 12]], [2000, 2000, 1])
        for thread in {call["tid"] for call in calls}:
            starts = [call["ts"] for call in calls if call["tid"] == thread]
            self.assertEqual(starts, sorted(starts))

    def test_trace_that_cannot_be_written(self):
        self.assert_fails(self.job(2, "measured", flags=["--trace", self.folder / "no/trace"]), 1,
                          "cannot write the trace")
        self.assert_fails(self.job(2, "measured", flags=["--trace", "/dev/full"]), 0, "trace is incomplete.*No space")

    def test_clean_under_valgrind(self):
        self.output_of(MPIEXEC, "-n", 2, "valgrind", "-q", "--leak-check=full", "--show-leak-kinds=all",
                       self.path, "tidy")


if __name__ == "__main__":
    main()
