"""Jobs with --replicas: a few of the runs of faults_replicas.py, and what such a job does besides surviving."""
import json

import faults_replicas as faults
from installation import BUILD, MPIEXEC, run
from scenarios import ScenarioCase, main

TWO = ["--replicas", 2]


class Deaths(faults.FaultCase):
    def test_random_deaths(self):
        self.survive_all(faults.draw(seed) for seed in (*range(1, 5), *range(6, 15)))

    def test_deaths_after_deciding(self):
        self.survive_all(faults.after_deciding(kind) for kind in range(faults.KINDS_OF_CHANCE))

    def test_java(self):
        self.survive_in_java([faults.Trial("java", 0, 2, 2, deaths=[(0, 0, 9, 100)])])


class Behaviour(ScenarioCase):
    program = "replica.behaviour"

    def test_tests_of_other_layers(self):
        for program, ranks in ("p2p.calls", 2), ("p2p.requests", 2), ("comm.topologies", 3):
            self.output_of(MPIEXEC, *TWO, "-n", ranks, BUILD / "tests" / program)

    def test_checks_agree(self):
        self.assertEqual(self.output_of(MPIEXEC, *TWO, "--check", "-n", 3, BUILD / "tests/replica.workloads",
                                        "collectives", 1), faults.OUTPUT)

    def test_profile_and_trace_count_each_rank_once(self):
        result = run(MPIEXEC, *TWO, "--profile", "--trace", self.folder / "trace", "-n", 2, self.path, "other_handles")
        self.assertRegex(result.stderr, r"profile of 2 ranks[^$]*MPI_Sendrecv_replace +2 ")
        self.assertNotIn("warning", result.stderr)
        events = json.loads((self.folder / "trace").read_text())
        self.assertEqual(sum(event["name"] == "MPI_Sendrecv_replace" for event in events), 2)

    def test_divergence_ends_the_job(self):
        for scenario, pattern in [("other_call", f"rank 1: MPI_Wtime{self.at('other call')}: the replicas of rank 1 "
                                                 "have diverged\n.*went on in MPI_Iprobe"),
                                  ("other_tag", "the replicas of rank 1 have diverged\n.*differ in number, size"),
                                  ("stuck_apart", "rank 0: MPI_Probe.*have diverged\n.*went on in MPI_Recv")]:
            self.assert_fails(self.job(2, scenario, flags=TWO), 1, pattern)

    def test_other_data_gets_one_warning(self):
        self.assert_fails(self.job(2, "other_data", flags=TWO), 0,
                          f"warning: the replicas of rank 1 have diverged.*MPI_Bcast{self.at('other data')}")

    def test_handles_may_differ(self):
        self.succeeds(2, "other_handles", flags=TWO)

    def test_deadlock(self):
        self.assert_fails(self.job(2, "deadlock", flags=TWO), 1,
                          r"deadlock.*\n  rank 0 waits in MPI_Recv\(source=1.*\n.*\n  rank 1 waits in .*\n.*\n$")

    def test_a_slow_replica_is_no_deadlock(self):
        for replica in 0, 1:
            self.succeeds(2, "slow_replica", replica, flags=TWO)

    def test_relief(self):
        self.assert_fails(self.job(2, "unbuffered", flags=TWO), 0, "depends on sends being buffered")

    def test_relief_after_a_death_on_another_node(self):
        result = self.job(2, "unbuffered", 1, flags=[*TWO, "--split-nodes", 2])
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("replica 0 of rank 0", result.stderr)
        self.assertNotIn("rank 0 has died", result.stderr)

    def test_no_replica_waits_for_one_that_is_ahead(self):
        self.succeeds(1, "meet_outside", 3, flags=["--replicas", 3, "--split-nodes", 3],
                      variables={"MEETING": str(self.folder / "meeting"), "WEFT_LOCAL_PATHS": str(self.folder)})

    def test_a_follower_keeps_its_core_through_fruitless_polls(self):
        self.succeeds(1, "replay_polls", 3, flags=["--replicas", 3],
                      variables={"MEETING": str(self.folder / "turns"), "WEFT_LOCAL_PATHS": str(self.folder)})

    def test_memory_is_bounded(self):
        self.succeeds(3, "flood", flags=TWO, variables={"WEFT_UNEXPECTED_LIMIT": "1M"})

    def test_counting_the_living(self):
        self.succeeds(2, "count_the_living", 1)
        self.assert_fails(self.job(2, "count_the_living", 3, flags=["--replicas", 3]), 0, "replica 0 of rank 1")

    def test_losing_a_rank(self):
        result = self.job(2, "lose_a_rank", flags=TWO)
        self.assertEqual(result.returncode, 137)
        self.assertIn("rank 1 has lost its last replica", result.stderr)

    def test_input(self):
        result = self.job(2, "add_up_input", flags=TWO, input="1 2 3 4 5\n")
        self.assertEqual((result.returncode, result.stdout), (0, "15\n"))

    def test_refusals(self):
        self.succeeds(2, "refusals", flags=TWO)
        self.assert_fails(self.job(1, "two_threads", flags=TWO), 1, "at most MPI_THREAD_SERIALIZED")

    def test_sessions(self):
        for nodes in 1, 2:
            result = run(MPIEXEC, *TWO, "--split-nodes", nodes, "-n", 3, self.path, "sessions")
            self.assert_fails(result, 0, "replica 0 of rank 1")


if __name__ == "__main__":
    main()
