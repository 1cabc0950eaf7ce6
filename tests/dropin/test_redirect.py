"""mpiexec --abi gives Weft to a program however that finds its MPI library, or else fails and says why."""
import os
import shutil
import sys
import unittest

from installation import BUILD, MPIEXEC, run
from prebuilt import FOR_WEFT, PROGRAM_SOURCE, PrebuiltCase, needs_mpich_abi, places

MPICH = "--abi", "mpich"
STAND_IN = "int PMPI_Init(void) { return 0; } int MPI_Init(void) { return 0; }"

# Opens each library that it is given, and prints where the symbol after it is.
OPENER = """
import ctypes, sys
for name, symbol in zip(sys.argv[1::2], sys.argv[2::2]):
    address = ctypes.cast(ctypes.CDLL(name)[symbol], ctypes.c_void_p).value
    for line in open("/proc/self/maps"):
        low, high = (int(bound, 16) for bound in line.split()[0].split("-"))
        if low <= address < high:
            print(line.split()[-1])
"""


@needs_mpich_abi
class Redirecting(PrebuiltCase):
    def compile(self, name, source, *flags):
        self.output_of("cc", "-x", "c", "-", "-o", self.folder / name, *flags, input=source)
        return self.folder / name

    def library(self, name, source=STAND_IN, *flags):
        return self.compile(name, source, "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags)

    def linked_to(self, *names):
        """The flags for an RPATH, which the loader prefers to LD_LIBRARY_PATH."""
        return [f"-L{self.folder}", f"-Wl,--no-as-needed,--disable-new-dtags,-rpath,{self.folder}",
                *(f"-l:{name}" for name in names)]

    def program(self, include, *flags):
        """The stand-in libraries have hardly any functions, so this runs only if they are replaced."""
        return self.compile("program", PROGRAM_SOURCE.read_text(), f"-I{BUILD / include}", *flags)

    def stand_in_for(self, real, name):
        """Has all the functions of a library, and ends the process in each."""
        symbols = [line.split()[-1] for line in self.output_of("nm", "-u", real).splitlines() if " MPI_" in line]
        return self.library(name, "".join(f"void {name}(void) {{ __builtin_trap(); }}" for name in symbols))

    def opened(self, *words, abi="mpich"):
        return self.output_of(MPIEXEC, "--abi", abi, sys.executable, "-c", OPENER, *words).split()

    def test_program_from_debian(self):
        self.assertEqual(self.lines_of(*MPICH, "-n", 3, self.for_mpich), places(3, "Weft"))

    def test_through_a_wrapper(self):
        self.assertEqual(self.lines_of(*MPICH, "-n", 2, "sh", "-c", '"$0"; true', self.for_mpich), places(2, "Weft"))

    def test_clean_under_valgrind(self):
        valgrind = "valgrind", "-q", "--leak-check=full", "--run-libc-freeres=no"
        self.assertEqual(self.lines_of(*MPICH, *valgrind, self.for_mpich), places(1, "Weft"))

    def test_both_abis_in_one_job(self):
        self.assertEqual(self.lines_of(*MPICH, self.for_mpich, ":", FOR_WEFT),
                         ["0 of 2 in app 0, sum 1, on Weft", "1 of 2 in app 1, sum 1, on Weft"])

    def test_each_program_has_its_own_abi(self):
        show = "sh", "-c", "echo $WEFT_JOB_RANK ${LD_AUDIT##*/}"
        self.assertEqual(self.lines_of(*MPICH, *show, ":", "--abi", "standard", *show, ":", *show),
                         ["0 redirect-mpich.so", "1 redirect-standard.so", "2 redirect-mpich.so"])

    def test_rpath(self):
        for abi, include, names in (("mpich", "lib/weft/mpich/include", ["libmpicxx.so.12", "libmpi.so.12"]),
                                    ("standard", "include", ["libmpi_abi.so.1"])):
            for name in names:
                self.stand_in_for(FOR_WEFT, name)
            program = self.program(include, *self.linked_to(*names))
            self.assertNotEqual(run(MPIEXEC, program).returncode, 0)
            self.assertEqual(self.lines_of("--abi", abi, "-n", 2, program), places(2, "Weft"))

    def test_dlopen_by_any_name(self):
        names = ["libmpi.so.12", "libmpich.so.12", "libmpi.so", "libmpich.so", "libmpichcxx.so.12",
                 self.library("libmpi.so.12.4.1")]
        words = [word for name in names for word in (name, "MPI_Init")]
        self.assertEqual(self.opened(*words), [str(BUILD / "lib/weft/mpich/libmpi.so.12")] * len(names))
        self.assertEqual(self.opened("libmpi.so", "MPI_Init", abi="standard"), [str(BUILD / "lib/libmpi_abi.so.1")])

    @unittest.skipUnless((BUILD / "lib/weft/mpich/libmpifort.so.12").exists(), "Fortran is not built")
    def test_library_that_names_only_the_fortran_one(self):
        for name in "libmpifort.so.12", "libmpichfort.so.12":
            self.library(name)
            solver = self.library("solver.so", "double MPI_Wtime(void); void *timer = MPI_Wtime;",
                                  *self.linked_to(name))
            self.assertEqual(self.opened(solver, "mpi_init_", solver, "MPI_Init"),
                             [str(BUILD / "lib/weft/mpich" / name) for name in ("libmpifort.so.12", "libmpi.so.12")])

    def test_other_libraries_are_left_alone(self):
        for name in "libmpi.so.120", "libmpiseq.so", "xlibmpi.so.12":
            tool = self.library(name, "int PMPI_Init(void) __attribute__((weak));"
                                      "int MPI_Init(void) { return PMPI_Init(); }")
            self.assertEqual(self.opened(tool, "MPI_Init"), [str(tool)])

    def test_library_with_much_static_thread_storage(self):
        self.library("liballocator.so", "__thread char cache[8192]; int peek(void) { return *cache; }",
                     "-ftls-model=initial-exec")
        program = self.compile("main", "int peek(void); int main(void) { return peek(); }",
                               *self.linked_to("liballocator.so"))
        self.assertEqual(self.lines_of(*MPICH, program), [])

    def test_loader_settings_are_kept_and_not_repeated(self):
        other = self.library("other.so", "unsigned la_version(unsigned version) { return version; }")
        shown = self.lines_of(*MPICH, "-genv", "LD_AUDIT", other, MPIEXEC, *MPICH, "printenv", "LD_AUDIT")
        self.assertEqual(shown, [f"{other}:{BUILD}/lib/weft/redirect-mpich.so"])

    def test_library_that_cannot_be_replaced(self):
        for name, hashing, cause in (("libmpi.so.40", "gnu", "that is Open MPI, so use --abi openmpi"),
                                     ("libmpi-0a1b.so.12", "sysv", "only libraries with the usual names")):
            library = self.library(name, STAND_IN, f"-Wl,--hash-style={hashing}")
            program = self.compile("main", "int main(void) {}", *self.linked_to(name))
            for command in ([program], ["sh", "-c", '"$0"; true', program],
                            [sys.executable, "-c", OPENER, library, "MPI_Init"]):
                self.assert_fails(run(MPIEXEC, *MPICH, "-n", 3, *command), 1,
                                  rf"uses another MPI library \({library}\) in spite of --abi mpich\n  {cause}")

    def test_process_that_cannot_tell_the_launcher(self):
        self.library("libmpi.so.40")
        program = self.compile("main", "int main(void) {}", *self.linked_to("libmpi.so.40"))
        result = run(MPIEXEC, *MPICH, "env", "PMI_FD=1", program)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertRegex(result.stderr, r"a process uses another MPI library \(.*libmpi.so.40\) in spite of")

    def test_wrapper_that_drops_the_module(self):
        self.assert_fails(run(MPIEXEC, *MPICH, "-n", 2, "env", "-u", "LD_AUDIT", self.for_mpich), 1,
                          "in spite of --abi mpich\n  it is linked statically, or a wrapper")

    def test_wrong_abi(self):
        self.assert_fails(run(MPIEXEC, "--abi", "standard", self.for_mpich), 1, "libmpich.so.12.*\n.*use --abi mpich")
        self.assert_fails(run(MPIEXEC, "--abi", "lam", "true"), 2, "needs mpich, openmpi or standard, not 'lam'")

    def test_installation_that_cannot_redirect(self):
        launcher = self.folder / "a:b/bin/mpiexec"
        os.makedirs(launcher.parent)
        shutil.copy(MPIEXEC, launcher)
        self.assert_fails(run(launcher, *MPICH, "true"), 2, "redirect-mpich.so, which is missing")
        (self.folder / "a:b/lib").symlink_to(BUILD / "lib")
        self.assert_fails(run(launcher, *MPICH, "true"), 2, "without a colon")


if __name__ == "__main__":
    unittest.main()
