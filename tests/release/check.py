"""Each way to get Weft, installed away from the checkout, runs the examples. `make test-release` runs this."""
import os
import re
import shutil
import tarfile
import unittest

from installation import BUILD, SOURCE, Case, run

PACKAGES = BUILD / "packages"
BUILD_TIME_LIMIT = 900
FORTRAN_PROGRAM = """use mpi_f08
call MPI_Init()
call MPI_Allreduce(1, number, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
print '(a, i0)', 'ranks: ', number
call MPI_Finalize()
end
"""


class Release(Case):
    def assert_runs_examples(self, prefix, commands=None, suffix=""):
        """The commands are in the folder `commands`, with `suffix` after their names."""
        def tool(name, *arguments):
            return self.output_of((commands or prefix / "bin") / (name + suffix), *arguments, cwd=self.folder)

        def output_of_job(wrapper, *arguments):
            tool(wrapper, *arguments, "-o", "program", "-lm")
            libraries = re.findall(r"libmpi\S* => (.*) \(", self.output_of("ldd", self.folder / "program"))
            self.assertEqual({os.path.realpath(path).startswith(f"{prefix}/") for path in libraries}, {True})
            return tool("mpiexec", "-n", 4, "./program")

        examples = prefix / "share/doc/weft/examples"
        for name in (path.name for path in SOURCE.glob("examples/*.c")):
            self.assertTrue(output_of_job("mpicc", examples / name), name)
        self.assertIn("add up to 6", output_of_job("mpicxx", "-x", "c++", examples / "hello.c"))
        self.assertIn("add up to 6", output_of_job("mpicc", "--abi=mpich", examples / "hello.c"))
        self.assertIn("add up to 1", tool("mpirun", "--abi", "mpich", "-n", 2, "./program"))
        (self.folder / "count.f90").write_text(FORTRAN_PROGRAM)
        self.assertEqual(output_of_job("mpifort", "count.f90"), "ranks: 4\n" * 4)
        self.output_of("javac", "-cp", prefix / "share/java/weft.jar", "-d", self.folder,
                       examples / "java/WordCount.java")
        self.assertRegex(tool("mpjrun", "-np", 2, "WordCount", "to", "be", "or", "to"), r"to\W+2")

    def assert_forgets_the_checkout(self, prefix):
        for path in filter(os.path.isfile, prefix.rglob("*")):
            self.assertTrue(path.resolve().is_relative_to(prefix), path)
            content = path.read_bytes()
            used = self.output_of("readelf", "-d", path).encode() if content.startswith(b"\x7fELF") else content
            self.assertNotIn(bytes(BUILD), used, path)

    def test_tarball(self):
        [tarball] = PACKAGES.glob("*.tar.gz")
        with tarfile.open(tarball) as archive:
            [top] = {name.partition("/")[0] for name in archive.getnames()}
        self.output_of("tar", "-xf", tarball, "-C", self.folder)
        prefix = (self.folder / top).rename(self.folder / "moved here")
        self.assert_forgets_the_checkout(prefix)
        self.assert_runs_examples(prefix)

    @unittest.skipUnless(shutil.which("dpkg-deb"), "there is no dpkg-deb")
    def test_debian_package(self):
        [package] = PACKAGES.glob("*.deb")
        self.assertRegex(self.output_of("dpkg-deb", "--field", package, "Depends"), r"^libc6 \(>= [\d.]+\)$")
        root = self.folder / "root"
        self.output_of("dpkg-deb", "--extract", package, root)
        files = [path.relative_to(root) for path in root.rglob("*") if not path.is_dir()]
        self.assertEqual([path for path in files if "weft" not in str(path)], [], "another MPI may have these")
        self.assertIn("--timeout", self.output_of("man", "-M", root / "usr/share/man", "mpiexec.weft"))
        flags = self.output_of("pkg-config", "--cflags", root / "usr/lib/pkgconfig/weft.pc")
        self.assertEqual(flags.split(), ["-I/opt/weft/include"])
        self.assert_runs_examples(root / "opt/weft", root / "usr/bin", ".weft")

    @unittest.skipUnless((SOURCE / ".git").exists(), "this is not a git checkout")
    def test_clone(self):
        """Only what is committed takes part."""
        clone, prefix = self.folder / "the source", self.folder / "the prefix"
        self.output_of("git", "-c", "advice.detachedHead=false", "clone", "--quiet", SOURCE.as_uri(), clone)
        result = run("make", "-C", clone, "install", f"PREFIX={prefix}", timeout=BUILD_TIME_LIMIT)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        shutil.rmtree(clone)
        self.assert_runs_examples(prefix)


if __name__ == "__main__":
    unittest.main()
