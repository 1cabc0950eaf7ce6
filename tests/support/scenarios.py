"""For Python tests: running the scenarios of a program that is built on scenario.h."""
import os
import re
import select
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

from installation import BUILD, MPIEXEC, SOURCE, TIME_LIMIT, Case, run

# The line that follows a call's place in a report.
CALLERS = " +called from .*\n"


class ScenarioCase(Case):
    program = ""  # AREA.NAME

    @property
    def path(self):
        return BUILD / "tests" / self.program

    def job(self, ranks, *words, flags=(), **options):
        return run(MPIEXEC, *flags, "-n", ranks, self.path, *words, **options)

    def succeeds(self, ranks, *words, flags=(), **options):
        return self.output_of(MPIEXEC, *flags, "-n", ranks, self.path, *words, **options)

    def start(self, ranks, scenario, **variables):
        job = subprocess.Popen([MPIEXEC, "-n", str(ranks), self.path, scenario], stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, env={**os.environ, **variables})
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        return job

    def read_until(self, pipe, wanted, times=1):
        seen = ""
        while seen.count(wanted) < times:
            self.assertTrue(select.select([pipe], [], [], TIME_LIMIT)[0], seen)
            more = os.read(pipe.fileno(), 4096).decode()
            self.assertTrue(more, seen)
            seen += more
        return seen

    def at(self, mark):
        """A pattern for the place of the one line of the program that ends with the comment /* MARK */."""
        source = SOURCE / "tests" / (self.program.replace(".", "/") + ".c")
        (line,) = [n for n, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"/* {mark} */")]
        return re.escape(f" at {source.name}:{line}")


class OverlappingSuite(unittest.TestSuite):
    """Most of these jobs spend their time asleep, so a few run at once."""

    def run(self, result, debug=False):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda test: test(result), self))
        return result


def main():
    loader = unittest.TestLoader()
    loader.suiteClass = OverlappingSuite
    unittest.main(testLoader=loader)
