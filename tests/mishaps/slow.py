"""What takes too long or too much memory for every run. `make test-slow` runs it."""
import os
import unittest
from concurrent.futures import ThreadPoolExecutor

from scenarios import ScenarioCase


class Slow(ScenarioCase):
    program = "mishaps.strains"

    def test_a_message_of_more_than_2_gib(self):
        self.succeeds(2, "huge_message", 2560)

    def test_a_flood_of_2_gib(self):
        self.succeeds(3, "flood", 2000000)

    def test_a_long_quiet_spell_gets_a_warning(self):
        self.assert_fails(self.job(2, "late_thread", 13000), 0,
                          "^weft: warning: all ranks have waited for 10 s; .* of rank 0.*\n  rank 0 waits in MPI_Recv")

    def test_near_stalls(self):
        self.succeeds(5, "near_stalls", 100)

    def test_soak(self):
        """Short jobs, several at once, with 3 to 8 ranks each."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
            list(pool.map(lambda job: self.succeeds(3 + job % 6, "short_job", job // 6),
                          range(int(os.environ.get("SOAK_JOBS", 10000)))))


if __name__ == "__main__":
    unittest.main()
