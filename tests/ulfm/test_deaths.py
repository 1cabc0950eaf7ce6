"""What the survivors see of deaths at chosen moments, and a few at random ones."""
import unittest

from faults_ulfm import KILLED, weather
from installation import BUILD, MPIEXEC, SOURCE, run
from scenarios import ScenarioCase, main

ULFM = ("--with-ft", "ulfm")


class Deaths(ScenarioCase):
    program = "ulfm.deaths"

    def survives(self, scenario, deaths=1, flags=()):
        result = self.job(3, scenario, flags=(*ULFM, *flags))
        self.assertRegex(result.stderr, rf"^({KILLED}){{{deaths}}}$", scenario)
        self.assertEqual(result.returncode, 0, scenario)

    def test_messages(self):
        for scenario in "dead_peer", "hole_in_inbox", "probed_and_lost", "wildcards":
            self.survives(scenario)

    def test_under_checks(self):
        for scenario in "wildcards", "late_death":
            self.survives(scenario, flags=("--check",))

    def test_agreements(self):
        self.survives("acknowledgements")
        self.survives("coordinator_dies_after_deciding")
        self.survives("between_groups", deaths=2)

    def test_revoker_dies(self):
        self.survives("revoker_dies")

    def test_collectives(self):
        for scenario in "collective_is_deserted", "collective_was_finished", "late_death":
            self.survives(scenario)

    def test_across_nodes(self):
        self.survives("revoker_dies", flags=("--split-nodes", 3))

    def test_default_handler_ends_the_job(self):
        result = self.job(3, "default_handler", flags=ULFM)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, rf"rank 0: MPI_Recv{self.at('fatal')}: a process has failed "
                                        r"\(MPIX_ERR_PROC_FAILED\)\n  rank 1 of MPI_COMM_WORLD has died\n")

    def test_deadlock_of_survivors(self):
        for nodes, dead in (1, "rank 0 has died"), (2, "rank 0 has died"), (3, ""):
            result = self.job(3, "deadlock_of_survivors", flags=(*ULFM, "--split-nodes", nodes))
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, rf"(?s)deadlock: no rank can continue.*{dead}.*rank 2 waits in MPI_Recv")

    def test_example(self):
        result = run(MPIEXEC, *ULFM, "-n", 5, BUILD / "examples/recover")
        self.assertRegex(result.stderr, rf"^({KILLED}){{2}}$")
        self.assertEqual((result.returncode, sorted(result.stdout.splitlines())),
                         (0, ["step 4: shrunk to 3 ranks", "step 4: shrunk to 4 ranks",
                              f"the sum is {sum(range(10 ** 6))}, from 3 ranks"]))

    @unittest.skipUnless((BUILD / "bin/mpifort").exists(), "the Fortran bindings are not built")
    def test_fortran(self):
        self.output_of(BUILD / "bin/mpifort", SOURCE / "tests/ulfm/recover.f90", "-o", self.folder / "recover")
        self.assertEqual(run(MPIEXEC, *ULFM, "-n", 3, self.folder / "recover").stdout, "1 5 2 TT\n")

    def test_storms(self):
        """One of each kind, and the last loses a node."""
        for seed in 0, 1, 2, 10, 5, 6, 4:
            weather(self, seed)


if __name__ == "__main__":
    main()
