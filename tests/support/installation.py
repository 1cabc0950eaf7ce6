"""For Python tests: the build folder, which is laid out as an installation, and running its programs."""
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TEST_BUILD"])
MPIEXEC = BUILD / "bin/mpiexec"
MPICC = BUILD / "bin/mpicc"
HAS_MPICH_ABI = (BUILD / "lib/weft/mpich/libmpi.so").exists()
HAS_OPENMPI_ABI = (BUILD / "lib/weft/openmpi/libmpi.so").exists()
TIME_LIMIT = 60


def run(*command, variables=None, **options):
    """Runs a command to its end. Its output is captured as text unless `options` say otherwise."""
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": TIME_LIMIT,
                "env": {**os.environ, **(variables or {})}}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    return subprocess.run(list(map(str, command)), **{**defaults, **options})


class Case(unittest.TestCase):
    """A test with an empty folder of its own."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def output_of(self, *command, **options):
        """The command must succeed and print nothing on stderr."""
        result = run(*command, **options)
        self.assertEqual((result.returncode, result.stderr or ""), (0, ""), command)
        return result.stdout

    def assert_fails(self, result, status, pattern):
        """The command ended with this status and with exactly one message of Weft's, which matches."""
        self.assertEqual((result.returncode, result.stderr.count("weft: ")), (status, 1), result.stderr)
        self.assertRegex(result.stderr, pattern)
