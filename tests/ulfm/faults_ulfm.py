"""Many runs of storm.c, each with its own seed. FAULT_RUNS says how many, and FAULT_SEED where to start."""
import os
import random
import unittest

from installation import BUILD, MPIEXEC, Case, run

KINDS = ("messages", "wildcards", "reductions", "movements", "agreements", "communicators", "files")
KILLED = r"weft: rank \d+ .* was killed by SIGKILL.*\n"


def weather(case, seed):
    """Of the runs on several nodes, those on three lose a whole one."""
    choices, nodes = random.Random(seed), (1, 1, 1, 2, 3)[seed % 5]
    ranks = choices.choice((2, 3, 4, 6, 8, 18) if nodes == 1 else (2 * nodes, 6))
    settings = {"WEFT_LARGE_MESSAGES": choices.choice(("auto", "auto", "direct")),
                "WEFT_ALGORITHMS": choices.choice(("", "allreduce=shared,bcast=shared"))}
    command = [MPIEXEC, "--with-ft", "ulfm", *("--split-nodes", nodes) * (nodes > 1), "-n", ranks,
               BUILD / "tests/ulfm.storm", KINDS[seed % len(KINDS)], seed, *[nodes] * (nodes == 3)]
    result = run(*command, variables=settings, cwd=case.folder)
    about = f"{settings} {' '.join(map(str, command))}\n{result.stderr}"
    # A rank that fails a check dies too, and must not pass for a victim.
    case.assertRegex(result.stderr, rf"^({KILLED}|weft: lost host .*\n)+$", about)
    case.assertRegex(result.stdout, r"^\d+ have survived\n$", about)
    case.assertEqual(result.returncode, 0, about)


class Storms(Case):
    def test_storms(self):
        first = int(os.environ.get("FAULT_SEED", "0"))
        for seed in range(first, first + int(os.environ.get("FAULT_RUNS", "500"))):
            with self.subTest(seed=seed):
                weather(self, seed)


if __name__ == "__main__":
    unittest.main()
