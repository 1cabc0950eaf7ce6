"""The scripts behind the Makefile, run against stand-ins for the system's tools."""
import shutil
import sys
import unittest

from installation import SOURCE, Case, run


class Packages(Case):
    def get_packages(self, **programs):
        for name, script in {"cc": "", "sh": "", "python3": "", "env": 'shift; "$@"', **programs}.items():
            path = self.folder / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o700)
        return run(SOURCE / "scripts/get-packages", "build", variables={"PATH": str(self.folder), "FC": ""})

    def test_nothing_missing(self):
        result = self.get_packages(cmake="", gfortran="", ninja="", apt_get="echo apt")
        self.assertEqual((result.returncode, result.stdout), (0, ""))

    def test_says_what_it_installs_first(self):
        for user, first in (0, "apt"), (1000, "sudo"):
            result = self.get_packages(cmake="", id=f"echo {user}", apt_get='echo apt "$@"', sudo='echo sudo "$@"')
            self.assertEqual(result.returncode, 0)
            self.assertRegex(result.stdout,
                             f"^Installing .*: gfortran ninja-build\n{first} .*\n{first} .*install.* ninja-build\n")

    def test_names_them_elsewhere(self):
        result = self.get_packages()
        self.assertEqual(result.returncode, 1)
        self.assertIn("cmake gfortran ninja-build", result.stderr)


class Lint(Case):
    def lint(self, check, name, text):
        (self.folder / "scripts").mkdir()
        (self.folder / name).parent.mkdir(parents=True)
        (self.folder / name).write_text(text)
        script = shutil.copy(SOURCE / "scripts/lint.py", self.folder / "scripts")
        return run(sys.executable, script, check, self.folder)

    def test_folded_note_is_found(self):
        result = self.lint("notes", "tests/p2p/ring.c", "// A long\n// title. run: -n 2\n// sanitizers: thread\n")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "^tests/p2p/ring.c: 'run:' must start its own .*\n$")

    def test_include_against_the_order_is_found(self):
        result = self.lint("layers", "src/type/ring.c", '#include "base/base.h"\n#include "p2p/p2p.h"\n')
        self.assertEqual((result.returncode, result.stdout), (1, "src/type/ring.c may not include p2p/p2p.h\n"))

    def test_repeated_tag_and_large_folder_are_found(self):
        (self.folder / "src/io").mkdir(parents=True)
        for number in range(26):
            (self.folder / f"src/io/{number}.c").write_text(f"struct ring{number} {{ struct list link; }};")
        result = self.lint("structure", "src/type/ring.c", "static struct ring7 { int size; } one;")
        self.assertEqual((result.returncode, result.stdout.splitlines()),
                         (1, ["struct ring7 is defined in src/io/7.c and src/type/ring.c",
                              "src/io has 26 files, but may have 25; give it sub-folders"]))


if __name__ == "__main__":
    unittest.main()
