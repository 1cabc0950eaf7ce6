"""The project's C tests, with their ranks dealt out to three hosts."""
import re
import unittest

from cases import ClusterCase
from external import RANK, WORKER
from installation import BUILD, MPIEXEC, SOURCE

MOST_RANKS = 12
THROUGH_SSH = ("p2p.traffic", "coll.model", "rma.operations", "io.access")

# They expect all ranks to be on one machine.
ONE_MACHINE = {
    "coll.errors": "errors that only shared memory lets a collective notice",
    "coll.sharing": "counts the messages of collectives",
    "comm.communicators": "MPI_COMM_TYPE_SHARED gives all ranks",
    "dynamic.ports": "a name that another job has published, and a Unix socket",
    "net.rdma": "ranks signal each other",
    "object.attributes": "MPI_WTIME_IS_GLOBAL",
    "p2p.overlap": "ranks signal each other",
    "p2p.single_copy": "copies between processes",
    "p2p.progress": "takes turns through a shared window",
    "rma.deaths": "ranks signal each other",
    "rma.jobs": "a shared window on two jobs",
    "rma.objects": "a shared window on all ranks",
    "tool.interface": "counts unreceived messages, which include those of another host's MPI_Finalize",
}


def across_hosts(line):
    """A job's settings and flags, with test hosts in the place of any --split-nodes, and a key for sorting."""
    words = re.sub(r"--split-nodes \d+|WEFT_(INTERFACE|PROVIDER)=\S+", "", line).split()
    ranks, split = int(words[words.index("-n") + 1]), re.search(r"--split-nodes (\d+)", line)
    nodes = int(split[1]) if split else min(ranks, 3)
    if not 2 <= nodes <= 3 or ranks > MOST_RANKS or "LD_LIBRARY_PATH" in line:
        return None
    hosts = ",".join(f"host{node + 1}:{len(range(node, ranks, nodes)) if split else 1}" for node in range(nodes))
    return (not split, -nodes, len(words), ranks), ["--host", hosts, *words]


def jobs():
    """One job for each program: one that is written for several nodes, on as many hosts as can be, and small."""
    for source in sorted(SOURCE.glob("tests/*/*.c")):
        name = f"{source.parent.name}.{source.stem}"
        choices = list(filter(None, map(across_hosts, re.findall(r"^// run: (.*)", source.read_text(), re.MULTILINE))))
        if choices and name not in ONE_MACHINE:
            yield name, min(choices)[1]


class Programs(ClusterCase):
    def run_program(self, launcher, name, words):
        variables = dict(word.split("=", 1) for word in words if re.match("[A-Z_]+=", word))
        flags = [word for word in words if word.partition("=")[0] not in variables]
        result = self.head.run(*launcher, *flags, BUILD / "tests" / name, variables=variables, timeout=180)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assert_nothing_left()

    def test_through_ssh(self):
        self.cluster.start_sshd()
        self.assert_leaders([0, 0, 2, 3, 3], MPIEXEC, "--host", "host1:2,host2,host3:2", WORKER)
        for name in THROUGH_SSH:
            with self.subTest(name):
                self.run_program([MPIEXEC], name, dict(jobs())[name])
        self.assertIn("Accepted publickey", (self.folder / "sshd.host3.log").read_text())

    def test_text_arrives_unchanged_through_ssh(self):
        self.cluster.start_sshd()
        text = "a 'b' \"c\" $HOME `d` \\ ; é *"
        output = self.output_of(MPIEXEC, "--host", "host2,host3", RANK, f"print={text}", 'system=printenv "GIVEN"',
                                variables={"GIVEN": text})
        self.assertEqual(output.splitlines(), [text] * 4)


def add_test(name, words):
    setattr(Programs, "test_" + name.replace(".", "_"), lambda self: self.run_program(self.by_agent, name, words))


for job in jobs():
    add_test(*job)

if __name__ == "__main__":
    unittest.main()
