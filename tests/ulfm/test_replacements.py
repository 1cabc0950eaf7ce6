"""Replacing the dead by spawning: a few of the runs of faults_replacements.py, and how such a job ends."""
import unittest

import faults_replacements as faults
from installation import BUILD, MPIEXEC, run


class Replacements(faults.ReplacementCase):
    def test_the_example_outlives_all_its_first_ranks(self):
        output, errors = self.keep_size(0, 0, ranks=3)
        self.assertEqual((output, errors.count("SIGKILL")), ("the sum is 499999500000, from 3 ranks, after 9 "
                                                             "replacements\n", 9))

    def test_further_deaths(self):
        self.keep_size(1, 3)

    def family(self, scenario, *flags):
        return run(MPIEXEC, "--timeout", 30, "--with-ft", "ulfm", *flags, "-n", 2, BUILD / "tests/ulfm.family",
                   scenario)

    def test_each_side_sees_deaths_in_the_other(self):
        for flags in [], ["--split-nodes", 2]:
            result = self.family("deaths", *flags)
            self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")), (0, "2 are left\n", 2),
                             result.stderr)

    def test_exit_statuses(self):
        for scenario, status in ("abort", 1), ("orphans_fail", 5), ("all_die", 137):
            result = self.family(scenario)
            self.assertEqual(result.returncode, status, result.stderr)


if __name__ == "__main__":
    unittest.main()
