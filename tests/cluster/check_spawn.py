"""Jobs that spawn and connect to jobs on other hosts."""
import time
import unittest

from cases import ClusterCase
from cluster import TIME_LIMIT
from installation import BUILD
from slurm import start_slurm

FAMILY = BUILD / "tests" / "dynamic.hosts"


class Spawning(ClusterCase):
    def assert_nodes(self, processes, nodes, *command, **options):
        self.assertEqual(self.output_of(*command, **options), f"{processes} processes on {nodes} nodes\n")
        self.assert_nothing_left()

    def test_jobs_of_one_host_each(self):
        self.assert_nodes(5, 3, *self.by_agent, "-n", 1, FAMILY, "cousins", "host2", "host3")
        self.assert_nodes(5, 2, *self.by_agent, "-n", 1, FAMILY, "cousins", "host2", "host2")

    def test_through_ssh_without_a_launcher(self):
        self.cluster.start_sshd()
        self.assert_nodes(3, 3, FAMILY, "plain", "host2,host3")

    def test_parents_under_hydra(self):
        self.assert_nodes(6, 5, "mpiexec.mpich", "-launcher", "rsh", "-launcher-exec", self.cluster.agent,
                          "-hosts", "host1,host2", "-n", 2, FAMILY, "cousins", "-", "host2,host3",
                          variables={"WEFT_LAUNCH_AGENT": str(self.cluster.agent)})

    def test_parents_under_slurm(self):
        start_slurm(self.cluster)
        self.assert_nodes(3, 1, "salloc", "-N", 3, FAMILY, "at_home")
        for plugin in "pmi2", "pmix":
            self.assert_nodes(4, 4, "salloc", "-N", 3, "srun", f"--mpi={plugin}", "-N", 2, "-n", 2, FAMILY, "plain",
                              "host2,host3")


class Strangers(ClusterCase):
    def serve(self, hosts):
        server = self.head.start(*self.by_agent, "--host", hosts, FAMILY, "server")
        return server, {"TEST_PORT": server.stdout.readline().strip()}

    def test_a_client_on_another_host(self):
        server, variables = self.serve("host1,host2")
        client = self.hosts[2].run(FAMILY, "client", variables=variables)
        self.assertEqual((client.returncode, client.stderr), (0, ""))
        self.assertEqual(server.communicate(timeout=TIME_LIMIT), ("3 processes on 3 nodes\n", ""))

    def test_a_server_on_one_host_listens_only_at_its_port(self):
        server, variables = self.serve("host1:2")
        self.assertEqual(len(self.head.shell("ss -Hltun").splitlines()), 1)
        client = self.hosts[2].run(FAMILY, "client", variables=variables)
        self.assertEqual((client.returncode, client.stderr), (0, ""))
        self.assertEqual(server.communicate(timeout=TIME_LIMIT), ("3 processes on 2 nodes\n", ""))

    def test_a_silent_host_is_an_error(self):
        server, variables = self.serve("host1,host2")
        self.hosts[2].cut()
        client = self.hosts[2].run(FAMILY, "client", variables={**variables, "WEFT_HOST_TIMEOUT": "1"})
        self.assertRegex(client.stderr, "(?s)MPI_ERR_PORT.*does not answer")


class Faults(ClusterCase):
    def test_a_cut_link_ends_parent_and_children(self):
        job = self.head.start(*self.by_agent, "-n", 1, FAMILY, "linger", "host2", variables={"WEFT_HOST_TIMEOUT": "3"})
        self.assertEqual(job.stdout.readline(), "3 processes on 2 nodes\n")
        self.hosts[1].cut()
        start = time.monotonic()
        errors = job.communicate(timeout=TIME_LIMIT)[1]
        self.assertLess(time.monotonic() - start, 3 + 3)
        self.assertEqual(job.returncode, 1)
        self.assertRegex(errors, "a connected job has failed.*host2")
        self.assert_nothing_left()


if __name__ == "__main__":
    unittest.main()
