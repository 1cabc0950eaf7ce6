"""The compiler wrappers and weft-info."""
import re
import shlex
import unittest

from installation import BUILD, HAS_MPICH_ABI, MPICC, MPIEXEC, SOURCE, Case, run

HELLO = SOURCE / "examples/hello.c"
INFO = BUILD / "bin/weft-info"


class Wrappers(Case):
    def assert_greets(self, *compiler, launcher=MPIEXEC):
        program = self.folder / "hello"
        self.output_of(*compiler, "-o", program)
        self.assertEqual(self.output_of(launcher, "-n", 2, program),
                         "Hello from rank 0 of 2\nHello from rank 1 of 2\nThe ranks add up to 1\n")
        return program

    def words_of(self, *command, **options):
        return shlex.split(self.output_of(*command, **options))

    def test_moved_installation(self):
        self.output_of("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        prefix = (self.folder / "first").rename(self.folder / "it's here, now")
        link = self.folder / "linked-mpicc"
        link.symlink_to(prefix / "bin/mpicc")
        program = self.assert_greets(link, HELLO, launcher=prefix / "bin/mpirun")
        self.assertIn("rank 0 of 1", self.output_of(program))
        self.assertIn(f"{prefix}/lib/libmpi_abi.so.1", self.output_of("ldd", program))
        self.assert_greets(*self.words_of(link, "-show", HELLO))
        self.assert_greets(prefix / "bin/mpic++", "-Wall", "-Wextra", "-pedantic", "-x", "c++", HELLO)
        self.assertIn(str(prefix), self.output_of(prefix / "bin/weft-info"))
        self.assert_greets("cc", HELLO, f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi",
                           launcher=prefix / "bin/mpiexec")

    def test_separate_steps(self):
        unit = self.folder / "hello.o"
        self.output_of("cc", *self.words_of(MPICC, "-showme:compile"), "-std=c99", "-pedantic", "-c", HELLO, "-o", unit)
        self.assert_greets("cc", unit, *self.words_of(MPICC, "--showme:link"))
        self.assertEqual(run(MPICC, "-v").returncode, 0)

    @unittest.skipUnless(HAS_MPICH_ABI, "the MPICH ABI is not built")
    def test_mpich_abi(self):
        self.assertIn("libmpi.so.12", self.output_of("ldd", self.assert_greets(MPICC, "--abi=mpich", HELLO)))

    def test_arguments_stay_text(self):
        arguments = ["-c", '-DTEXT="a  b"', "-I/it's here", "", "*", "a\\b\n", "; true"]
        self.assertEqual(self.words_of(MPICC, "-show", *arguments)[1:], [*arguments, f"-I{BUILD}/include"])
        arguments += ["$HOME", "`true`"]
        printer = "-cc=printf [%s]"
        printed = "".join(f"[{word}]" for word in [*arguments, f"-I{BUILD}/include"])
        self.assertEqual(self.output_of(MPICC, printer, *arguments), printed)
        self.assertEqual(self.output_of("sh", "-c", self.output_of(MPICC, printer, "-show", *arguments)), printed)

    def test_choice_of_compiler(self):
        for name in "MPI_CC", "MPICH_CC", "OMPI_CC":
            self.assertEqual(self.words_of(MPICC, "-show", variables={name: "ccache clang"})[:2], ["ccache", "clang"])
        self.assertEqual(self.words_of(BUILD / "bin/mpicxx", "-show", variables={"MPI_CXX": "g++"})[0], "g++")

    def test_mistakes(self):
        self.assert_fails(run(MPICC, "--abi=lam", HELLO), 2, "standard, mpich or openmpi")
        self.assert_fails(run(MPICC, "-showme:all"), 2, "unknown option")


class Info(Case):
    def test_shows_values_in_effect(self):
        output = self.output_of(INFO, variables={"WEFT_KERNELS": "baseline"})
        for fact in r"^Weft \d", "ABIs: +standard", "Transport: +shared", "set: +baseline", "WEFT_KERNELS=baseline":
            self.assertRegex(output, fact)
        self.assert_fails(run(INFO, variables={"WEFT_KERNELS": "sse"}), 2, "WEFT_KERNELS is 'sse'")

    def test_manual_has_the_table_of_settings(self):
        settings = re.findall(r"^(WEFT_\w+)=.*\n +(.*)\n +Values: (.*)\. Default: (.*)", self.output_of(INFO), re.M)
        self.assertTrue(settings)
        rows = [f"| `{name}` | {values.replace('|', ', ')} | {default} | {meaning} |"
                for name, meaning, values, default in settings]
        self.assertEqual(re.findall(r"^\| `WEFT_(?!JOB).*", (SOURCE / "docs/running.md").read_text(), re.M), rows)


if __name__ == "__main__":
    unittest.main()
