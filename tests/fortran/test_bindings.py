"""Builds and runs the programs in programs/, on each ABI and as if they had been built for MPICH."""
import re
import shutil
import unittest

from installation import BUILD, HAS_MPICH_ABI, HAS_OPENMPI_ABI, MPIEXEC, SOURCE, Case, run

PROGRAMS = SOURCE / "tests/fortran/programs"
MPIFORT = BUILD / "bin/mpifort"
MPICH_FOLDER = BUILD / "lib/weft/mpich"
PEER = shutil.which("mpifort.mpich")


@unittest.skipUnless(MPIFORT.exists(), "the Fortran bindings are not built")
class Fortran(Case):
    def build(self, compiler, *sources):
        command = *compiler, "-w", "-ffree-line-length-none", PROGRAMS / "expect.F90", *sources, "-o", "program"
        self.output_of(*command, cwd=self.folder)
        return self.folder / "program"

    def check(self, compiler, *names, flags=()):
        program = self.build(compiler, *(PROGRAMS / name for name in names))
        self.assertEqual(self.output_of(MPIEXEC, *flags, "-n", 2, program, cwd=self.folder), "")
        return program


class StandardAbi(Fortran):
    compiler = MPIFORT, "--abi=standard"

    def test_header(self):
        self.check([*self.compiler, "-ffixed-line-length-none"], "header.F")

    def test_module(self):
        self.output_of(BUILD / "bin/mpicc", self.compiler[1], "-c", PROGRAMS / "classic.c", cwd=self.folder)
        self.check(self.compiler, "classic.F90", self.folder / "classic.o")

    def test_f08(self):
        # Without position independence, a predefined callback has another address in the program.
        self.check([*self.compiler, "-fno-pie", "-no-pie"], "modern.F90")

    def test_sections(self):
        self.check(self.compiler, "sections.F90")

    def test_components(self):
        self.check(self.compiler, "components.F90")

    def test_header_suits_both_forms(self):
        for name in "fixed.f", "free.f90":
            (self.folder / name).write_text("      implicit none\n      include 'mpif.h'\n      end\n")
            self.output_of(*self.compiler, "-std=f2003", "-Wall", "-fsyntax-only", name, cwd=self.folder)


@unittest.skipUnless(HAS_MPICH_ABI, "the MPICH ABI is not built")
class MpichAbi(StandardAbi):
    compiler = MPIFORT, "--abi=mpich"


@unittest.skipUnless(HAS_OPENMPI_ABI, "the Open MPI ABI is not built")
class OpenMpiAbi(StandardAbi):
    compiler = MPIFORT, "--abi=openmpi"


@unittest.skipUnless(HAS_MPICH_ABI and PEER, "this needs the MPICH ABI, and MPICH's own compiler wrapper")
class Prebuilt(Fortran):
    def test_programs(self):
        headers = re.findall(r"-I\S+", self.output_of(PEER, "-show"))
        compiler = ("gfortran", "-DPREBUILT", "-fallow-argument-mismatch", "-ffixed-line-length-none", *headers,
                    "-Wl,--no-as-needed", f"-L{MPICH_FOLDER}", f"-Wl,-rpath,{MPICH_FOLDER}", "-lmpifort")
        for name in "header.F", "modern.F90", "sections.F90":
            self.check(compiler, name)


class Mistakes(Fortran):
    def compile(self, statement):
        source = self.folder / "wrong.f90"
        source.write_text(f"use mpi_f08\nreal :: x(9)\ncall MPI_Init()\n{statement}\nend\n")
        return run(MPIFORT, source, "-o", self.folder / "wrong")

    def test_handles_have_types(self):
        self.assertIn("no specific subroutine", self.compile("call MPI_Barrier(MPI_REAL)").stderr)

    def test_other_default_sizes(self):
        (self.folder / "header.f90").write_text("subroutine s(kind)\ninclude 'mpif.h'\nend\n")
        (self.folder / "module.f90").write_text("use mpi\nend\n")

        def check(*command):
            return run(*command, "-fsyntax-only", cwd=self.folder)

        for flag, name in ("-fdefault-integer-8", "INTEGER"), ("-fdefault-real-8", "REAL"):
            result = check("gfortran", f"-I{BUILD}/include", flag, "header.f90")
            self.assertEqual(result.returncode, 1)
            self.assertIn(f"WEFT_NEEDS_4_BYTE_{name}", result.stderr.upper())
            for source in "header.f90", "module.f90":
                self.assert_fails(check(MPIFORT, flag, source), 2, f"weft: .*{flag}")
                self.assertEqual(check(MPIFORT, "--sized-reals", flag, source).returncode, 0 if name == "REAL" else 2)

    def test_section_is_too_short(self):
        self.assertEqual(self.compile("call MPI_Send(x(::2), 6, MPI_REAL, 0, 0, MPI_COMM_SELF)").returncode, 0)
        self.assert_fails(run(self.folder / "wrong"), 1, r"(?s)MPI_Send.*more data than the array section holds")


if __name__ == "__main__":
    unittest.main()
