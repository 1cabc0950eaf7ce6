"""mpicc --check, and programs built with AddressSanitizer."""
from installation import MPICC, MPIEXEC, SOURCE, Case, run
from scenarios import main

PROGRAM = SOURCE / "tests/diagnose/programs/buffers.c"


class Buffers(Case):
    def build(self, *flags):
        self.output_of(MPICC, "-g", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *flags, PROGRAM, cwd=self.folder)

    def job(self, *words):
        return run(MPIEXEC, "-n", 2, self.folder / "a.out", *words)

    def check_declarations(self, *flags):
        self.build("--check", *flags)
        self.output_of(MPIEXEC, "-n", 2, self.folder / "a.out")
        self.assert_fails(self.job("send"), 1, r"MPI_Send at buffers.c:\d+: check failed: a buffer is too small\n"
                                               "  buf has 1196 bytes, but the call needs 1200 for its MPI_INT")
        self.assert_fails(self.job("gather"), 1, "recvbuf has 1200 bytes, but the call needs 1600")
        self.assert_fails(self.job("type"), 1, "buffer holds float, but the datatype is of MPI_DOUBLE")

    def test_declarations_in_c(self):
        self.check_declarations("-std=c99")

    def test_declarations_with_clang(self):
        self.check_declarations("-cc=clang", "-O2")
        self.assert_fails(self.job("receive"), 1, "buf has 3992 bytes, but the call needs 4000")

    def test_declarations_in_cxx(self):
        self.check_declarations("-cc=c++", "-xc++")

    def test_address_sanitizer(self):
        self.build("-fsanitize=address")
        for mistake, kind, deed in [("receive", "heap", "WRITE"), ("wait", "heap", "WRITE"), ("send", "stack", "READ"),
                                    ("gather", "stack", "WRITE")]:
            self.assertRegex(self.job(mistake).stderr, rf"{kind}-buffer-overflow.*\n{deed} of size[\s\S]*buffers.c:\d+")
        for words in [], ["short"]:
            self.output_of(MPIEXEC, "-n", 2, self.folder / "a.out", *words)


if __name__ == "__main__":
    main()
