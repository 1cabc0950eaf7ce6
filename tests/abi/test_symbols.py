"""What the libraries export, and the profiling interface."""
import re
import unittest

import exports
from installation import BUILD, HAS_MPICH_ABI, MPICC, MPIEXEC, SOURCE, Case

ABIS = {"standard": ("include/mpi.h", "lib/libmpi_abi.so.1")}
if HAS_MPICH_ABI:
    ABIS["mpich"] = "lib/weft/mpich/include/mpi.h", "lib/weft/mpich/libmpi.so.12"

# The library's own traffic must not pass through MPI_Send, so the count is the program's.
PROFILER = """
#include <mpi.h>
#include <stdio.h>
static int sends;
int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(data, count, type, to, tag, comm);
}
int MPI_Finalize(void) {
    int error = PMPI_Finalize();
    printf("sends: %d\\n", sends);
    return error;
}
"""


class Compatibility(Case):
    def test_exports_are_the_listed_ones(self):
        listed = exports.parse(exports.LIST.read_text())
        for library, present in exports.exported(BUILD).items():
            with self.subTest(library):
                gone, new = sorted(listed[library] - present), sorted(present - listed[library])
                self.assertFalse(gone, "these are no longer exported, so programs that use them would not load")
                self.assertFalse(new, f"these are new; if they are meant to be public, `make exports` adds them to "
                                      f"{exports.LIST.relative_to(SOURCE)}")

    def test_list_survives_rewriting(self):
        listed = exports.parse(exports.LIST.read_text())
        self.assertEqual(set(listed), set(exports.LIBRARIES))
        listed["mpich"] |= {"MPIX_New_c", "PMPIX_New_c", "MPI_NEW", "mpi_New__", "WEFT_new", "other"}
        self.assertEqual(exports.parse(exports.render(listed)), listed)

    def test_files_and_sonames(self):
        """A library under another name would otherwise pass as one that is not built."""
        built = {str(path.relative_to(BUILD)) for path in BUILD.glob("lib/**/*.so*") if not path.is_symlink()}
        sonames = dict(exports.LIBRARIES.values())
        self.assertEqual(built - set(sonames), set(), "each library needs a line in LIBRARIES in tests/abi/exports.py")
        for path in built:
            found = re.search(r"SONAME.*\[(.*)\]", self.output_of("readelf", "-d", BUILD / path))
            self.assertEqual(found and found[1], sonames[path])


class Symbols(Case):
    def exports(self, library):
        """Maps each name to its address."""
        table = map(str.split, self.output_of("nm", "-D", "--defined-only", BUILD / library).splitlines())
        return {name: address for address, _, name in table}

    def test_exports_are_the_headers(self):
        for header, library in ABIS.values():
            declaration = r"^(?!typedef|WEFT_INLINE|[#} ]).*?\b(P?MPI[RX]?_\w+)(?:\(.*\))?;$"
            declared = set(re.findall(declaration, (BUILD / header).read_text(), re.MULTILINE))
            self.assertIn("MPI_Init", declared)
            for_bindings = {name for name in self.exports(library) if name.startswith("WEFT_")}
            self.assertEqual(set(self.exports(library)) - for_bindings, declared)

    def test_each_function_has_its_twin(self):
        for _, library in ABIS.values():
            exports = self.exports(library)
            functions = {name: address for name, address in exports.items() if re.match("MPI_.*[a-z]", name)}
            self.assertEqual({name[1:]: exports[name] for name in exports if name.startswith("PMPI_")}, functions)

    def test_only_libc_is_needed(self):
        for _, library in ABIS.values():
            section = self.output_of("readelf", "-d", BUILD / library)
            for needed in re.findall(r"NEEDED.*\[(.*)\]", section):
                self.assertRegex(needed, r"^(libc\.so|ld-linux)")

    def test_profiler_interposes(self):
        source, profiler, program = self.folder / "profiler.c", self.folder / "profiler.so", self.folder / "hello"
        source.write_text(PROFILER)
        for abi in ABIS:
            compiler = MPICC, f"--abi={abi}"
            self.output_of(*compiler, "-shared", "-fPIC", source, "-o", profiler)
            for linked, flags in ([source], []), ([], ["-x", f"LD_PRELOAD={profiler}"]):
                self.output_of(*compiler, SOURCE / "examples/hello.c", *linked, "-o", program)
                output = self.output_of(MPIEXEC, *flags, "-n", 3, program)
                self.assertEqual(sorted(re.findall(r"sends: (\d+)", output)), ["0", "1", "1"])


if __name__ == "__main__":
    unittest.main()
