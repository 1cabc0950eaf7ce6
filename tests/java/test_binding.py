"""Runs the Java tests and examples, each by another of the ways to start a job."""
import shutil
import tempfile
import unittest
import zipfile
from pathlib import Path

from installation import BUILD, MPIEXEC, SOURCE, Case, run

JAR = BUILD / "share/java/weft.jar"
QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
CHECKED = [*QUICK, "-Xcheck:jni", "-Xmx32m"]


@unittest.skipUnless(JAR.exists(), "the Java binding is not built")
class Binding(Case):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(suffix=" classes")
        cls.addClassCleanup(folder.cleanup)
        cls.classes = Path(folder.name)
        sources = [*SOURCE.glob("tests/java/*.java"), *SOURCE.glob("examples/java/*.java")]
        result = run("javac", *[f"-J{flag}" for flag in QUICK], "-cp", JAR, "-d", cls.classes, *sources)
        assert result.returncode == 0, result.stderr

    def test_package_mpi(self):
        output = self.output_of(BUILD / "bin/mpjrun", "-np", 3, "-dev", "multicore", *CHECKED, "-cp", self.classes,
                                "MpiTest", "a b")
        self.assertEqual(output, "passed\n" * 3)

    def test_package_p2pmpi(self):
        output = self.output_of(BUILD / "bin/p2pmpirun", "-n", 3, "-r", 1, *CHECKED, "P2pmpiTest", "a b",
                                cwd=self.classes)
        self.assertEqual(output, "passed\n" * 3)

    def test_copy_of_the_jar_under_mpiexec(self):
        path = f"{shutil.copy(JAR, self.folder)}:{self.classes}"
        output = self.output_of(MPIEXEC, "-n", 2, "java", *QUICK, "-cp", path, "WordCount", "to", "be", "to")
        self.assertEqual(output, "6 letters in {be=1, to=2}\n")

    def test_without_a_launcher(self):
        lines = self.output_of("java", *QUICK, "-cp", f"{JAR}:{self.classes}", "Dice").splitlines()
        self.assertEqual(sum(int(line.split()[1]) for line in lines), 6000)

    def make_jar(self):
        with zipfile.ZipFile(self.folder / "a b.jar", "w") as jar:
            jar.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\r\nMain-Class: End\r\n ings\r\n\r\n")
            for name in "Endings.class", "Expect.class":
                jar.write(self.classes / name, name)
        return self.folder / "a b.jar"

    def test_abort_from_a_jar(self):
        self.assertEqual(run(BUILD / "bin/fmpjrun", *QUICK, "-jar", self.make_jar(), "abort").returncode, 7)

    def test_reports_name_no_line_of_the_binding(self):
        result = run(MPIEXEC, "--check", "java", *QUICK, "-cp", f"{JAR}:{self.classes}", "Endings", "mismatch")
        self.assert_fails(result, 1, r"^weft: rank 0: MPI_\w+: check failed: the datatypes")

    def test_check_blames_no_program_for_what_it_cannot_free(self):
        for package in "mpi", "p2pmpi":
            result = run(MPIEXEC, "--check", "-n", 2, "java", *QUICK, "-cp", f"{JAR}:{self.classes}", "Tidy", package)
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_fatal_errors_from_a_list_of_files(self):
        (self.folder / "files").write_text(f"input.txt\r\n{self.make_jar()}\r\n")
        result = run(BUILD / "bin/p2pmpirun", "-l", self.folder / "files", "-class", "Endings", *QUICK, "fatal")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("outside the array", result.stderr)

    def test_bad_options(self):
        for words, pattern in [("-r 0 Dice", "--replicas"), ("-np", "needs a value"), ("-np 2", "no class"),
                               ("-bogus Dice", "unknown option -bogus"), ("-jar none.jar", "no file none.jar")]:
            self.assert_fails(run(BUILD / "bin/p2pmpirun", *words.split()), 2, pattern)


if __name__ == "__main__":
    unittest.main()
