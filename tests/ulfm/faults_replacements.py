"""Runs examples/replace.c, and kills more of its processes at seeded times: during spawning and merging too.

FAULT_RUNS says how many runs, and FAULT_SEED where to start.
"""
import os
import random
import signal
import subprocess
import time
import unittest
from contextlib import suppress
from pathlib import Path

from installation import BUILD, MPIEXEC, Case

PROGRAM = BUILD / "examples/replace"


def processes_of(mark):
    """The job's own, which alone have this argument."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (folder / "cmdline").read_bytes() == f"{PROGRAM}\0{mark}\0".encode():
                found.append(int(folder.name))
    return sorted(found)


class ReplacementCase(Case):
    def keep_size(self, seed, kills, ranks=5, flags=()):
        choices = random.Random(seed)
        command = [MPIEXEC, "--timeout", 50, "--with-ft", "ulfm", *flags, "-n", ranks, PROGRAM, self.folder]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True) as job:
            first = job.stderr.readline()  # all have started by the time of the first death
            for _ in range(kills):
                time.sleep(choices.uniform(0, 0.3))
                victims = processes_of(self.folder)
                with suppress(IndexError, ProcessLookupError):
                    os.kill(choices.choice([victims[-1], choices.choice(victims)]), signal.SIGKILL)
            errors, output = first + job.stderr.read(), job.stdout.read()
        story = f"seed {seed}\n{errors}"
        self.assertEqual(job.returncode, 0, story)
        # A kill may strike the rank that was about to print.
        self.assertRegex(output, rf"^(the sum is 499999500000, from {ranks} ranks, after \d+ replacements\n)?$",
                         story)
        self.assertEqual(processes_of(self.folder), [], story)
        return output, errors


class Replacements(ReplacementCase):
    first, runs = int(os.environ.get("FAULT_SEED", 0)), int(os.environ.get("FAULT_RUNS", 500))

    def test_on_one_node(self):
        for seed in range(self.first, self.first + self.runs // 5):
            self.keep_size(seed, 3)

    def test_on_two_nodes(self):
        for seed in range(self.first, self.first + self.runs // 50):
            self.keep_size(seed, 2, flags=["--split-nodes", 2])


if __name__ == "__main__":
    unittest.main()
