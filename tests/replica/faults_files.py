"""Kills replicas of checkpoints.c at seeded moments, and compares its files with those of an ordinary run.

FAULT_RUNS is the number of runs of each test, and FAULT_SEED the seed of the first.
"""
import os
import random
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from subprocess import CompletedProcess

from faults_replicas import OUTPUT, STEPS, FaultCase, Trial
from installation import BUILD, MPIEXEC, SOURCE, run

PROGRAM = BUILD / "tests/replica.checkpoints"
needs_hosts = unittest.skipUnless(os.geteuid() == 0 and shutil.which("ip"), "test hosts need root and iproute2")


def tree(folder):
    """Names, modes and contents."""
    return {str(path.relative_to(folder)): (path.lstat().st_mode, os.readlink(path) if path.is_symlink()
                                            else path.is_file() and path.read_bytes())
            for path in Path(folder).rglob("*")}


def draw(seed):
    rng = random.Random(seed)
    trial = Trial("checkpoints", seed, rng.randint(2, 3), rng.choice([2, 2, 3]))
    for rank in rng.sample(range(trial.ranks), rng.randint(1, trial.ranks)):
        for replica in rng.sample(range(trial.replicas), rng.randint(1, trial.replicas - 1)):
            step = rng.choice([rng.randint(-1, STEPS), rng.randint(-1, STEPS), rng.choice([7, 15, 23])])
            trial.deaths.append((rank, replica, step, int(2 ** rng.uniform(5, 14))))
    return trial


class FileCase(FaultCase):
    def assert_same_files(self, found, wanted, story=None):
        found, wanted = tree(found), tree(wanted)
        self.assertEqual([name for name in {*found, *wanted} if found.get(name) != wanted.get(name)], [], story)

    def leave_same_files(self, trial, launch=lambda *arguments: run(MPIEXEC, *arguments)):
        with tempfile.TemporaryDirectory(dir=self.folder) as plain, \
                tempfile.TemporaryDirectory(dir=self.folder) as replicated:
            job = ["-n", trial.ranks, PROGRAM, trial.seed]
            self.assertEqual(self.output_of(MPIEXEC, "-wdir", plain, *job), OUTPUT)
            self.check_outcome(trial, launch("--timeout", 50, "--replicas", trial.replicas, "-wdir", replicated, *job,
                                             *trial.words))
            self.assert_same_files(replicated, plain, trial)


class Files(FileCase):
    first = int(os.environ.get("FAULT_SEED", 1))
    seeds = range(first, first + int(os.environ.get("FAULT_RUNS", 200)))

    def test_on_one_host(self):
        for seed in self.seeds:
            self.leave_same_files(draw(seed))

    def cluster(self):
        sys.path.append(str(SOURCE / "tests/cluster"))
        from cluster import Cluster
        return Cluster()

    @needs_hosts
    def test_on_two_hosts(self):
        """mpiexec is on a third. Every twentieth run loses a whole host."""
        with self.cluster() as cluster:
            for seed in self.seeds:
                if seed % 20:
                    self.leave_same_files(draw(seed), lambda *arguments: cluster.hosts[0].run(
                        MPIEXEC, "--launch-agent", cluster.agent, "--host", "host2:5,host3:5", *arguments))
                else:
                    self.lose_a_host(seed)

    def lose_a_host(self, seed):
        """Replica 0 of each rank is on the first host that is named, and replica 1 on the second."""
        rng = random.Random(seed)
        lost, size = rng.randrange(2), rng.randint(1, 600)

        def launch(*arguments):
            log = Path(arguments[arguments.index("-wdir") + 1], "log.0")
            job = cluster.hosts[0].start(MPIEXEC, "--launch-agent", cluster.agent, "--host", "host2:2,host3:2",
                                         *arguments, variables={"WEFT_HOST_TIMEOUT": "2"})
            wait_until(lambda: log.exists() and log.stat().st_size > size, "the log to grow")
            cluster.hosts[1 + lost].die()
            output, errors = job.communicate()
            return CompletedProcess(job.args, job.returncode, output, errors)

        with self.cluster() as cluster:
            from cluster import wait_until
            self.leave_same_files(Trial("checkpoints", seed, 2, 2, deaths=[(0, lost, STEPS, "outside")]), launch)


if __name__ == "__main__":
    unittest.main()
