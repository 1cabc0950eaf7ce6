"""Programs built for Open MPI run on Weft. `make test-abi` and `make test-apps` have the real library's."""
import unittest

from installation import BUILD, HAS_OPENMPI_ABI, MPIEXEC, Case, run
from prebuilt import FOR_WEFT, PROGRAM_SOURCE, places

FOLDER = BUILD / "lib/weft/openmpi"


@unittest.skipUnless(HAS_OPENMPI_ABI, "the Open MPI ABI is not built")
class OpenMpiAbi(Case):
    def build(self, *flags, source=PROGRAM_SOURCE, compiler="cc"):
        """With no RPATH to Weft, as a distribution's program has none."""
        program = self.folder / "program"
        self.output_of(compiler, f"-I{FOLDER}/include", source, f"-L{FOLDER}", *flags, "-lmpi", "-o", program)
        return program

    def lines_of(self, *arguments):
        return sorted(self.output_of(MPIEXEC, *arguments).splitlines())

    def test_no_flag_is_needed(self):
        # The first two hold their own copies of the predefined objects.
        for flags in [], ["-fno-pie", "-no-pie"], ["-fPIC"]:
            self.assertEqual(self.lines_of("-n", 3, self.build(*flags)), places(3, "Weft"))

    def test_with_another_abi_in_one_job(self):
        self.assertEqual(self.lines_of(self.build(), ":", FOR_WEFT),
                         ["0 of 2 in app 0, sum 1, on Weft", "1 of 2 in app 1, sum 1, on Weft"])

    def test_program_that_never_starts_mpi(self):
        (self.folder / "help.c").write_text("int main(void) { return 0; }")
        program = self.build("-Wl,--no-as-needed", source=self.folder / "help.c")
        for flags in [], ["--abi", "openmpi"]:
            self.assertEqual(self.lines_of(*flags, "-n", 2, program), [])

    def test_rpath(self):
        program = self.build(f"-Wl,--disable-new-dtags,-rpath,{self.folder}")
        names = [word for word in self.output_of("nm", "-D", program).split() if "mpi_" in word.lower()]
        other = "".join(f"char {name}[512];" if name.startswith("ompi_mpi") else f"void {name}() {{ _exit(0); }}"
                        for name in names).replace("op_sum[512]", "op_sum[2048]")
        self.output_of("cc", "-w", "-shared", "-fPIC", "-include", "unistd.h", "-xc", "-", "-o",
                       self.folder / "libmpi.so.40", input=other)
        self.assert_fails(run(MPIEXEC, "-n", 2, program), 1, "(?s)uses Open MPI.*add --abi openmpi")
        self.assertEqual(self.lines_of("--abi", "openmpi", "-n", 2, program), places(2, "Weft"))

    def test_cxx_library(self):
        program = self.build("-lmpi_cxx", "-rdynamic", source=PROGRAM_SOURCE.with_name("open_mpi_classes.cc"),
                             compiler="c++")
        self.assertEqual(self.lines_of(program), [])


if __name__ == "__main__":
    unittest.main()
