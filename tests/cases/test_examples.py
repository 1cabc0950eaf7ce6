"""The programs in examples/ print what a serial model says they should."""
import os
import subprocess
import unittest
from pathlib import Path

BUILD = Path(os.environ["TEST_BUILD"])


def run(name, ranks):
    command = [BUILD / "bin/mpiexec", "-n", str(ranks), BUILD / "examples" / name]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout.splitlines()


def hot_cell(rows, columns):
    heat = [[1000 * (y == x == 0) for x in range(columns)] for y in range(rows)]
    for _ in range(20):
        heat = [[(heat[y][x] + heat[y - 1][x] + heat[(y + 1) % rows][x] + heat[y][x - 1] + heat[y][(x + 1) % columns])
                 / 5 for x in range(columns)] for y in range(rows)]
    return heat[0][0]


class Examples(unittest.TestCase):
    def test_halo(self):
        for rows, columns in (1, 1), (2, 2), (3, 2):
            cell = hot_cell(8 * rows, 8 * columns)
            self.assertEqual(run("halo", rows * columns),
                             [f"{rows} x {columns} tiles: the hot cell has {cell:.3f} of 1000.000 units of heat"])

    def test_struct(self):
        self.assertEqual(run("struct", 3), ["particle 0 (p) is at 0, 0, -1", "particle 1 (e) is at 1, 0.5, -1",
                                            "particle 2 (p) is at 2, 1, -1"])

    def test_task_farm(self):
        for ranks in 1, 4:
            self.assertEqual(run("task_farm", ranks), ["17984 primes below 200000"])

    def test_typed_struct(self):
        self.assertEqual(run("typed_struct", 2), ["Received custom type with f1=0.5, f2=-1.2, c=a, i[0]=0, i[1]=1"])


if __name__ == "__main__":
    unittest.main()
