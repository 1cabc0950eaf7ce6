"""What the libraries export, and the profiling interface."""
import re
import unittest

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
            self.assertIn(f"[{library.rpartition('/')[2]}]", section)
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
