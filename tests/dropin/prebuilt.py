"""What the tests of prebuilt programs share."""
import os
import tempfile
import unittest
from pathlib import Path

from installation import BUILD, HAS_MPICH_ABI, MPIEXEC, Case, run

PROGRAM_SOURCE = Path(__file__).with_name("program.c")
FOR_WEFT = BUILD / "tests/dropin.program"
needs_mpich_abi = unittest.skipUnless(HAS_MPICH_ABI, "the MPICH ABI is not built")

# Debian's MPICH would otherwise listen on every network interface.
os.environ["UCX_TLS"] = "self,sm"


def places(size, library):
    return [f"{rank} of {size} in app 0, sum {size * (size - 1) // 2}, on {library}" for rank in range(size)]


class PrebuiltCase(Case):
    """Has program.c as Debian's MPICH builds it."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.for_mpich = Path(folder.name, "for_mpich")
        run("mpicc.mpich", PROGRAM_SOURCE, "-o", cls.for_mpich, check=True)

    def lines_of(self, *arguments, **options):
        return sorted(self.output_of(MPIEXEC, *arguments, **options).splitlines())
