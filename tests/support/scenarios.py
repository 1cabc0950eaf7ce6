"""For Python tests: running the scenarios of a program that is built on scenario.h."""
import re
import unittest
from concurrent.futures import ThreadPoolExecutor

from installation import BUILD, MPIEXEC, SOURCE, Case, run


class ScenarioCase(Case):
    program = ""  # AREA.NAME

    @property
    def path(self):
        return BUILD / "tests" / self.program

    def job(self, ranks, *words, flags=(), **options):
        return run(MPIEXEC, *flags, "-n", ranks, self.path, *words, **options)

    def succeeds(self, ranks, *words, flags=(), **options):
        return self.output_of(MPIEXEC, *flags, "-n", ranks, self.path, *words, **options)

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
