"""weft/typed.h under gcc and clang: good programs compile silently and run; each mistake gets its message."""
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["TEST_BUILD"])
HERE = Path(__file__).resolve().parent
FLAGS = ["-std=c11", "-Wall", "-Wextra", "-pedantic", f"-I{BUILD}/include", f"-I{HERE.parent}"]

FRAME = """
#define WEFT_STRUCTS(X) X(point) X(holder)
#include <weft/typed.h>
typedef struct { int x; } point;
typedef struct { int x; } stranger;
typedef struct { int x; int *link; stranger odd; const int fixed; } holder;
WEFT_STRUCT(point, x);
%s;
void use(int *pointer, const int *to_const, int parameter[4], int (*restrict rows)[4], void *untyped) {
    int array[4] = {0}, cube[2][2][2] = {0};
    const int constant = 0, constants[4] = {0}, table[2][2] = {0};
    const point origin = {0};
    stranger odd = {0};
    MPI_Datatype borrowed = MPI_INT;
    %s;
}
"""
GOOD_STRUCT = "WEFT_STRUCT(holder, x)"
RECEIVE = "weft_recv(%s, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)"

BAD_STATEMENTS = {
    "WEFT_DATATYPE(odd)": "weft: odd has a type with no MPI datatype",
    "WEFT_DATATYPE(pointer)": "weft: pointer has a type with no MPI datatype",
    "WEFT_BUFFER(odd)": "weft: odd has a type with no MPI datatype",
    "WEFT_BUFFER(cube)": "weft: cube has a type with no MPI datatype",
    "WEFT_BUFFER(rows)": "weft: rows has a type with no MPI datatype",
    "WEFT_BUFFER(pointer)": "weft: pointer is a pointer, not an array",
    "WEFT_BUFFER_MUT(parameter)": "weft: parameter is a pointer, not an array",
    "WEFT_SPAN(untyped, 4)": "weft: *untyped has a type with no MPI datatype",
    "WEFT_BUFFER_MUT(constant)": "weft: constant is const",
    "WEFT_BUFFER_MUT(constants)": "weft: constants is const",
    "WEFT_BUFFER_MUT(table)": "weft: table is const",
    "WEFT_BUFFER_MUT(origin)": "weft: origin is const",
    "WEFT_SPAN_MUT(to_const, 4)": "weft: *to_const is const",
    "WEFT_RECV_NEW(&to_const, 0, 0, 0, MPI_COMM_WORLD, 0)": "weft: **&to_const is const",
    "WEFT_RECV_NEW(&array, 0, 0, 0, MPI_COMM_WORLD, 0)": "weft: &array must be the address of a pointer",
    RECEIVE % "WEFT_BUFFER(array)": "incompatible type",
    RECEIVE % "weft_view(WEFT_BUFFER(array), 0, 1, MPI_INT)": "incompatible type",
    "weft_view_mut(WEFT_BUFFER(array), 0, 1, MPI_INT)": "incompatible type",
    "weft_parts_mut(WEFT_BUFFER(array), 1, array, array)": "incompatible type",
    "WEFT_DOWNCAST_MUT(WEFT_BUFFER(array), int)": "no member named",
    "weft_datatype_free(borrowed)": "incompatible",
    "weft_borrow(borrowed)": "incompatible type",
}
BAD_STRUCTS = {
    "WEFT_STRUCT(holder, x, link)": "weft: holder.link is a pointer",
    "WEFT_STRUCT(holder, odd)": "weft: holder.odd has a type with no MPI datatype",
    "WEFT_STRUCT(holder, fixed)": "weft: holder.fixed is const",
    "WEFT_STRUCT(holder, y)": "no member named",
    "WEFT_STRUCT(stranger, x)": "weft: WEFT_STRUCTS must list stranger",
}

# Two files describe one struct, so each has a datatype of its own for it.
SHARED_STRUCT = """
#define WEFT_STRUCTS(X) X(point)
#include <weft/typed.h>
typedef struct { int x; } point;
WEFT_STRUCT(point, x);
int is_point(weft_buffer buffer);
"""
FIRST_FILE = "int is_point(weft_buffer buffer) { return WEFT_IS(buffer, point); }\n"
SECOND_FILE = """int main(void) {
    point p = {0};
    MPI_Init(NULL, NULL);
    int right = is_point(WEFT_BUFFER(p)) && !is_point(WEFT_BUFFER(p.x));
    return MPI_Finalize() || !right;
}
"""


class Checks:
    def setUp(self):
        if not shutil.which(self.compiler):
            self.skipTest(f"{self.compiler} is not installed")
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def errors(self, struct, statement):
        command = [self.compiler, *FLAGS, "-Werror=incompatible-pointer-types", "-fsyntax-only", "-xc", "-"]
        result = subprocess.run(command, input=FRAME % (struct, statement), capture_output=True, text=True)
        return [line for line in result.stderr.splitlines() if " error: " in line]

    def build_and_run(self, ranks, *sources):
        program = self.folder / "program"
        subprocess.run([self.compiler, *FLAGS, "-Werror", *sources, "-o", program, f"-L{BUILD}/lib", "-lmpi_abi",
                        f"-Wl,-rpath,{BUILD}/lib", "-pthread"], check=True)
        subprocess.run([BUILD / "bin/mpiexec", "-n", str(ranks), program], check=True, timeout=60)

    def test_good_programs(self):
        self.build_and_run(2, HERE / "buffers.c")
        self.build_and_run(3, HERE / "collectives.c")

    def test_struct_in_two_files(self):
        for name, text in ("first.c", FIRST_FILE), ("second.c", SECOND_FILE):
            (self.folder / name).write_text(SHARED_STRUCT + text)
        self.build_and_run(1, *self.folder.glob("*.c"))

    def test_mistakes(self):
        self.assertEqual(self.errors(GOOD_STRUCT, RECEIVE % "WEFT_BUFFER_MUT(array)"), [])
        cases = [(GOOD_STRUCT, statement, words) for statement, words in BAD_STATEMENTS.items()]
        for struct, statement, words in cases + [(struct, "", words) for struct, words in BAD_STRUCTS.items()]:
            with self.subTest(statement or struct):
                self.assertIn(words, next(iter(self.errors(struct, statement)), "no error"))


class Gcc(Checks, unittest.TestCase):
    compiler = "gcc"


class Clang(Checks, unittest.TestCase):
    compiler = "clang"


if __name__ == "__main__":
    unittest.main()
