"""Kills replicas at seeded moments, and checks that the job gives the right answer all the same.

FAULT_RUNS is the number of runs, and FAULT_SEED the seed of the first. The programs check their own results. A doomed
process cannot get more than two steps further (see fate.h), and its loss must be reported, so no death misses the run.
"""
import os
import random
import re
import shutil
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import CompletedProcess

from installation import BUILD, MPIEXEC, SOURCE, Case, run

STEPS = 24
KINDS_OF_CHANCE = 12
OUTPUT = "".join(f"step {step}\n" for step in range(STEPS))
PROGRAMS = ["halo", "farm", "collectives", "chance"]
JAR = BUILD / "share/java/weft.jar"
QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


@dataclass
class Trial:
    program: str
    seed: int
    ranks: int
    replicas: int
    nodes: int = 1
    deaths: list = field(default_factory=list)  # of (rank, replica, step, how)

    @property
    def words(self):
        return [":".join(map(str, death)) for death in self.deaths]

    def arguments(self, folder):
        """For mpiexec. The folder is for the diaries that chance.c keeps."""
        name, first = ("chance", folder) if self.program == "chance" else ("workloads", self.program)
        return ["--timeout", 30, "--replicas", self.replicas, *["--split-nodes", self.nodes] * (self.nodes > 1),
                "-n", self.ranks, BUILD / f"tests/replica.{name}", first, self.seed, *self.words]


def draw(seed, program=None):
    """Every fifth trial has several nodes, and half of those lose one."""
    rng = random.Random(seed)
    trial = Trial(program or PROGRAMS[seed % len(PROGRAMS)], seed, rng.randint(2, 4), rng.choice([2, 2, 3]))
    if seed % 5 == 0 and not program:
        trial.ranks, trial.nodes = min(trial.ranks, 3), rng.randint(2, 3)
        if seed % 10 == 0:
            trial.nodes = max(trial.nodes, trial.replicas)
            trial.deaths = [(rng.randrange(trial.ranks), rng.randrange(trial.replicas), rng.randrange(STEPS), "node")]
            return trial
    steps = range(-1, STEPS + 1) if trial.program not in ("chance", "java") else range(STEPS - 2)
    cluster = rng.choice(steps)  # deaths that come together strike during each other's recovery
    for rank in rng.sample(range(trial.ranks), rng.randint(1, trial.ranks)):
        for replica in rng.sample(range(trial.replicas), rng.randint(1, trial.replicas - 1)):
            is_decider = trial.program == "chance" and rng.random() < 0.5
            how = "decided" if is_decider else int(2 ** rng.uniform(0, 11))
            trial.deaths.append((rank, replica, rng.choice([cluster, rng.choice(steps)]), how))
    return trial


def after_deciding(kind, replicas=2, nodes=1):
    """Rank 0's leaders die, one after the other, just after they have decided on this kind of chance."""
    return Trial("chance", kind, 3, replicas, nodes, [(0, replica, kind, "decided") for replica in range(replicas - 1)])


class FaultCase(Case):
    def check_outcome(self, trial, result):
        story = f"{trial}\n{result.stderr}"
        self.assertEqual((result.returncode, result.stdout), (0, OUTPUT), story)
        lines = result.stderr.splitlines()
        self.assertTrue(all("goes on" in line for line in lines), story)
        if any(how in ("node", "outside") for *_, how in trial.deaths):
            self.assertRegex(result.stderr, r"goes on without its \d+ process", story)
            return
        lost = sorted((int(rank), int(replica)) for replica, rank in re.findall(r"replica (\d+) of rank (\d+)", story))
        self.assertEqual(lost, sorted(death[:2] for death in trial.deaths), story)

    def check_diaries(self, trial, folder):
        """All that a dead replica has seen, the survivors must see too."""
        for rank in range(trial.ranks if trial.program == "chance" else 0):
            diaries = [path.read_text() for path in folder.glob(f"{rank}.*")]
            whole = max(diaries, key=len)
            self.assertEqual(whole.count("rank-0"), STEPS, trial)
            for diary in diaries:
                self.assertEqual(diary, whole[:len(diary)], trial)

    def survive(self, trial):
        with tempfile.TemporaryDirectory() as folder:
            self.check_outcome(trial, run(MPIEXEC, *trial.arguments(folder), variables={"WEFT_LOCAL_PATHS": folder}))
            self.check_diaries(trial, Path(folder))

    def survive_all(self, trials):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self.survive, trials))

    def survive_in_java(self, trials):
        if not JAR.exists():
            self.skipTest("the Java binding is not built")
        self.output_of("javac", *[f"-J{flag}" for flag in QUICK], "-cp", JAR, "-d", self.folder,
                       SOURCE / "tests/replica/Survivor.java")
        for trial in trials:
            self.check_outcome(trial, run(BUILD / "bin/p2pmpirun", "-n", trial.ranks, "-r", trial.replicas, *QUICK,
                                          "-cp", self.folder, "Survivor", trial.replicas, *trial.words))


class Faults(FaultCase):
    runs, first = int(os.environ.get("FAULT_RUNS", 500)), int(os.environ.get("FAULT_SEED", 1))

    def test_random_deaths(self):
        self.survive_all(draw(seed) for seed in range(self.first, self.first + self.runs))

    def test_deaths_after_deciding(self):
        self.survive_all(after_deciding(kind, *shape) for kind in range(KINDS_OF_CHANCE)
                         for shape in [(2, 1), (3, 1), (2, 2), (3, 3)])

    def test_windows_and_threads(self):
        self.survive_all(replace(draw(seed, program), nodes=1 + (seed % 5 == 0)) for program in ("windows", "threads")
                         for seed in range(self.first, self.first + self.runs // 5))

    def test_java(self):
        self.survive_in_java(draw(seed, "java") for seed in range(self.first, self.first + 1 + self.runs // 50))

    @unittest.skipUnless(os.geteuid() == 0 and shutil.which("ip"), "test hosts need root and iproute2")
    def test_loss_of_a_host(self):
        sys.path.append(str(SOURCE / "tests/cluster"))
        from cluster import Cluster
        for seed, program in enumerate(PROGRAMS):
            # Replica 0 of each rank is on the first host that is named, and replica 1 on the second.
            trial = Trial(program, seed, 3, 2, deaths=[(0, seed % 2, STEPS - 4, "outside")])
            with Cluster() as cluster:
                job = cluster.hosts[0].start(MPIEXEC, "--launch-agent", cluster.agent, "--host", "host2:3,host3:3",
                                             *trial.arguments(self.folder),
                                             variables={"WEFT_HOST_TIMEOUT": "2", "WEFT_LOCAL_PATHS": str(self.folder)})
                first_line = job.stdout.readline()
                cluster.hosts[1 + seed % 2].die()
                output, errors = first_line + job.stdout.read(), job.stderr.read()
                self.check_outcome(trial, CompletedProcess(job.args, job.wait(), output, errors))
            self.check_diaries(trial, self.folder)


if __name__ == "__main__":
    unittest.main()
