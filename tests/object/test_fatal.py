"""What a job says, and how it ends, when an error is fatal."""
import os
import subprocess
import unittest

BUILD = os.environ["TEST_BUILD"]


class FatalErrors(unittest.TestCase):
    def expect(self, arguments, status, report):
        command = [f"{BUILD}/bin/mpiexec", "-n", "2", f"{BUILD}/tests/object.fatal", *arguments.split()]
        job = subprocess.run(command, capture_output=True, text=True, timeout=20, check=False)
        self.assertRegex(job.stderr, report)
        self.assertEqual(job.returncode, status)

    def test_bad_argument(self):
        self.expect("argument", 1, r"weft: rank 1: MPI_Comm_size.*: invalid argument \(MPI_ERR_ARG\)\n"
                                   r"  size is a null pointer")

    def test_call_before_init(self):
        self.expect("early", 1, r"weft: MPI_Comm_size.*\n  MPI_Init has not been called")

    def test_call_after_finalize(self):
        self.expect("late", 1, r"weft: rank \d: MPI_Comm_size.*\n  MPI_Finalize has already been called")

    def test_init_after_finalize(self):
        self.expect("again", 1, r"MPI_Init.*\n  MPI_Finalize has already been called")

    def test_a_session_is_no_world(self):
        self.expect("early in_session", 1, r"comm is MPI_COMM_WORLD, which exists only between MPI_Init and")
        self.expect("late in_session", 1, r"comm is MPI_COMM_WORLD, which exists only between MPI_Init and")
        self.expect("unborn in_session", 1, r"MPI_Finalize.*\n  MPI_Init has not been called")
        self.expect("twice in_session", 1, r"MPI_Finalize.*\n  MPI_Finalize has already been called")

    def test_own_error(self):
        self.expect("own", 1, r"rank 1: MPI_Comm_call_errhandler.*: the mesh is torn")

    def test_abort(self):
        for code, status in [(42, 42), (-1, 255), (256, 1)]:
            self.expect(f"abort {code}", status, rf"rank 1: MPI_Abort.*code {code}")


if __name__ == "__main__":
    unittest.main()
