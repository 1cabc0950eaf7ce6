"""Programs built for Open MPI, played by a stand-in that lists its parameters as Open MPI's MPI_Init does."""
import sys
import unittest

from launching import RANK, LauncherCase, mpiexec, shell

STAND_IN = """
import os, sys
if os.environ.get("OMPI_MCA_mpi_show_mca_params") == "all":
    with open(os.environ["OMPI_MCA_mpi_show_mca_params_file"], "w") as file:
        file.write(f"#\\n# by MPI_COMM_WORLD rank 0 (out of a total of {sys.argv[1]}) on a\\n#\\n")
        file.write("name=value\\n" * 2000)
print("ran")
"""


class OpenMpi(LauncherCase):
    def setUp(self):
        super().setUp()
        (self.folder / "program.py").write_text(STAND_IN)
        self.program = f"{sys.executable} {self.folder / 'program.py'}"

    def test_the_job_ends_before_the_program_goes_on(self):
        wrapped = shell(f"{self.program} 1; true")
        for words in (("-n", 2, *wrapped), ("--split-nodes", 2, "-n", 2, *wrapped),
                      (RANK, "init", "barrier", ":", *wrapped)):
            result = mpiexec(*words)
            self.assert_fails(result, 1, "(?s)uses Open MPI.*add --abi openmpi")
            self.assertEqual(result.stdout, "")

    def test_jobs_that_are_right(self):
        alone = shell(f"{self.program} 1")
        self.assertEqual(self.lines_of(*alone), ["ran"])
        self.assertEqual(self.lines_of("-n", 2, *alone, variables={"WEFT_LAUNCHER": "none"}), ["ran"] * 2)
        self.assertEqual(self.lines_of("-n", 2, RANK, "init", f"system={self.program} 1", "finalize"), ["ran"] * 2)
        # As when each rank starts Open MPI's own launcher.
        self.assertEqual(self.lines_of("-n", 2, *shell(f"{self.program} 4")), ["ran"] * 2)


if __name__ == "__main__":
    unittest.main()
