"""Other projects' build systems find Weft, for each language, given only that its bin folder is on PATH."""
import os
import shlex
import shutil
import unittest

from installation import BUILD, MPIEXEC, Case

C_PROGRAM = """#include <mpi.h>
#include <stdio.h>
int main(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(NULL, NULL);
    MPI_Get_library_version(text, &length);
    puts(text);
    return MPI_Finalize();
}
"""
FORTRAN_PROGRAM = """use mpi_f08
character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: text
call MPI_Init()
call MPI_Get_library_version(text, length)
print '(a)', text(:length)
call MPI_Finalize()
end
"""
# By Meson's name for the language: CMake's name, the compiler, the source file and its text.
LANGUAGES = {"c": ("C", "cc", "c.c", C_PROGRAM), "cpp": ("CXX", "c++", "cpp.cpp", C_PROGRAM)}
if (BUILD / "bin/mpifort").exists():
    LANGUAGES["fortran"] = "Fortran", "gfortran", "fortran.f90", FORTRAN_PROGRAM


class BuildSystems(Case):
    def setUp(self):
        super().setUp()
        for _, _, name, text in LANGUAGES.values():
            (self.folder / name).write_text(text)

    def build(self, *command):
        # Meson prefers Open MPI if pkg-config knows of one, so it must see only Weft's folder.
        variables = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "PKG_CONFIG_LIBDIR": f"{BUILD}/lib/pkgconfig"}
        return self.output_of(*command, cwd=self.folder, variables=variables)

    def assert_built(self, folder="."):
        for language in LANGUAGES:
            self.assertEqual(self.output_of(MPIEXEC, "-n", 2, self.folder / folder / language).count("Weft"), 2)

    def test_pkg_config(self):
        for language, (_, compiler, source, _) in LANGUAGES.items():
            flags = self.build("pkg-config", "--cflags", "--libs", "weft-fort" if language == "fortran" else "weft")
            self.build(compiler, source, *shlex.split(flags), "-o", language)
        self.assert_built()

    def test_cmake(self):
        lines = ["cmake_minimum_required(VERSION 3.20)", f"project(user {' '.join(v[0] for v in LANGUAGES.values())})",
                 "find_package(MPI 5.0 REQUIRED)", 'message(STATUS "launcher: ${MPIEXEC_EXECUTABLE}")']
        for language, (name, _, source, _) in LANGUAGES.items():
            lines += f"add_executable({language} {source})", f"target_link_libraries({language} MPI::MPI_{name})"
        (self.folder / "CMakeLists.txt").write_text("\n".join(lines))
        self.assertIn(f"launcher: {MPIEXEC}", self.build("cmake", "-G", "Ninja", "-B", "out"))
        self.build("ninja", "-C", "out")
        self.assert_built("out")

    @unittest.skipUnless(shutil.which("meson"), "Meson is not installed")
    def test_meson(self):
        lines = [f"project('user', {list(LANGUAGES)})"]
        lines += [f"executable('{language}', '{source}', dependencies: dependency('mpi', language: '{language}'))"
                  for language, (_, _, source, _) in LANGUAGES.items()]
        (self.folder / "meson.build").write_text("\n".join(lines))
        self.build("meson", "setup", "out")
        self.build("ninja", "-C", "out")
        self.assert_built("out")

    def test_autoconf_probe(self):
        """What AX_MPI does: it takes the wrapper from PATH, and links to MPI_Init without the header."""
        c_probe = "#ifdef __cplusplus\nextern \"C\"\n#endif\nchar MPI_Init();\nint main() { return MPI_Init(); }\n"
        probes = [("mpicc", "probe.c", c_probe), ("mpic++", "probe.cpp", c_probe)]
        if "fortran" in LANGUAGES:
            probes += [(wrapper, "probe.f", "      call MPI_Init\n      end\n") for wrapper in ("mpif77", "mpif90")]
        for wrapper, source, text in probes:
            (self.folder / source).write_text(text)
            self.build(wrapper, "-o", "probe", source)
            self.assertIn(f"{BUILD}/lib/libmpi_abi.so.1", self.output_of("ldd", self.folder / "probe"))


if __name__ == "__main__":
    unittest.main()
