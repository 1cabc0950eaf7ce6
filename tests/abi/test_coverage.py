"""Every function of the library is called by some test program."""
import os
import re
import unittest

from installation import BUILD, Case


class Coverage(Case):
    def functions(self, which, *files):
        return set(re.findall(r"\b(MPI_\w*[a-z]\w*)$", self.output_of("nm", "-D", which, *files), re.MULTILINE))

    def test_each_function_is_called(self):
        programs = [path for path in (BUILD / "tests").iterdir() if path.is_file() and os.access(path, os.X_OK)]
        offered = self.functions("--defined-only", BUILD / "lib/libmpi_abi.so.1")
        self.assertGreaterEqual(len(offered), 664)
        self.assertEqual(sorted(offered - self.functions("--undefined-only", *programs)), [])


if __name__ == "__main__":
    unittest.main()
