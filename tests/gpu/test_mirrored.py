"""The MPI tests of other areas, with every buffer moved to the GPU by helpers/mirror.h.

`make test` runs one job of a few programs. With TEST_ALL_JOBS set, as by `make test-gpu`, it runs all that suit.
"""
import os
import re
import unittest

from installation import BUILD, MPIEXEC, SOURCE, Case, run

AREAS = "cases", "coll", "io", "op", "p2p", "rma", "type", "ulfm"
SHORT = "cases.messages", "coll.model", "coll.neighbours", "p2p.partitioned", "io.access", "type.external32"
UNSUITED = {
    "coll.errors": "passes arrays that are null pointers",
    "io.memory": "limits its own memory",
    "p2p.single_copy": "needs a receive to fetch data with no help from the sender",
    "rma.deaths": "dies by giving MPI an inaccessible buffer",
    "rma.objects": "reads what it gets before the epoch ends",
    "rma.replicas": "has no buffers",
    "rma.reuse": "has no buffers",
}


def jobs():
    """Each program's name, and the words of one of its `run:` notes."""
    for source in sorted(path for area in AREAS for path in (SOURCE / "tests" / area).glob("*.c")):
        name, runs = f"{source.parent.name}.{source.stem}", re.findall(r"^// run: (.*)", source.read_text(), re.M)
        if "TEST_ALL_JOBS" not in os.environ:
            runs = runs[:name in SHORT]
        if name not in UNSUITED and not source.stem.startswith("static_"):
            yield from ((name, words.split()) for words in runs)


class Mirrored(Case):
    def check(self, name, words):
        variables = dict(word.split("=", 1) for word in words if re.match("[A-Z_]+=", word))
        flags = [word for word in words if word.partition("=")[0] not in variables]
        result = run(MPIEXEC, *flags, "env", f"LD_PRELOAD={BUILD}/tests/cuda/libmirror.so", BUILD / "tests" / name,
                     variables=variables, cwd=self.folder, timeout=600)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertGreater(sum(map(int, re.findall(r"buffers on the GPU: (\d+)", result.stdout))), 0)


for job in jobs():
    label = re.sub(r"\W+", "_", " ".join([job[0], *job[1]]))
    setattr(Mirrored, f"test_{label}", lambda self, job=job: self.check(*job))

if __name__ == "__main__":
    unittest.main()
