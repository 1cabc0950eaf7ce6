"""Jobs across the hosts under Slurm, Hydra and Open MPI's launcher."""
import os
import unittest

from cases import HOSTS, ClusterCase
from external import RANK, WORKER, column, records
from installation import BUILD, MPIEXEC
from slurm import start_slurm

PROGRAMS = ("p2p.traffic", "coll.model", "comm.topologies", "rma.operations", "io.access")
NAMES = BUILD / "tests/dynamic.names"
ALONE = f"{RANK} init place finalize"


class AnyLauncher:
    """`launch(ranks)` gives the words that deal out that many ranks to the hosts in turn."""

    def test_ranks_of_a_host_share_memory(self):
        for placement in "launcher", "exchange":
            self.assert_leaders([0, 1, 2, 0, 1], *self.launch(5), "env", f"WEFT_PLACEMENT={placement}", WORKER)

    def test_programs(self):
        for name in PROGRAMS:
            with self.subTest(name):
                self.output_of(*self.launch(4), BUILD / "tests" / name)

    def test_names_reach_all_hosts(self):
        """Only Hydra picks one of several that publish a name at once."""
        self.output_of(*self.launch(4), NAMES, *(() if isinstance(self, Hydra) else ("in_turn", "")))

    def test_sessions(self):
        self.output_of(*self.launch(4), WORKER, "sessions")

    def test_children_run_alone(self):
        self.assertEqual(self.output_of(*self.launch(3), RANK, "init", f"1:system={ALONE}", "finalize"),
                         "0 of 1 in app 0\n")

    def test_a_mistake_of_all_ranks_is_reported_once(self):
        result = self.head.run(*self.launch(5), RANK, "init", "barrier", "abort=7")
        self.assertNotEqual(result.returncode, 0)
        self.assert_fails(result, result.returncode, "ended the job with code 7")

    def test_a_rank_ends_the_job(self):
        for deed, report in ("abort=7", "ended the job with code 7"), ("exit=0", "without calling MPI_Finalize"):
            result = self.head.run(*self.launch(4), RANK, "init", f"1:{deed}", "barrier")
            self.assertNotEqual(result.returncode, 0)
            self.assert_fails(result, result.returncode, f"rank 1.*{report}")
            self.assert_nothing_left()


class SlurmCase(ClusterCase):
    def setUp(self):
        super().setUp()
        start_slurm(self.cluster)


class SlurmPmi(AnyLauncher, SlurmCase):
    plugin = "pmi2"

    def launch(self, ranks):
        hosts = ",".join(f"host{rank % 3 + 1}" for rank in range(ranks))
        return "srun", f"--mpi={self.plugin}", "-n", ranks, "-m", "arbitrary", "-w", hosts

    def test_other_layouts(self):
        srun = ("srun", f"--mpi={self.plugin}")
        self.assert_leaders([0, 0, 2, 2, 4, 4], *srun, "-N", 3, "--ntasks-per-node", 2, WORKER)
        self.assert_leaders([0, 1, 0, 1], *srun, "-N", 2, "--ntasks-per-node", 2, "-m", "cyclic", WORKER)
        lines = self.assert_leaders([0, 0, 0], *srun, "-N", 1, "-n", 3, WORKER)
        self.assertEqual(column(lines, "pmix"), [int(self.plugin == "pmix")] * 3)
        self.assert_leaders([0], *srun, "-n", 1, WORKER)

    def test_launchers_inside_a_step(self):
        step = ("srun", f"--mpi={self.plugin}", "-N", 1, "-n", 2, "sh", "-c", '[ $SLURM_PROCID = 1 ] || "$@"', "sh")
        for inner in (MPIEXEC,), ("mpiexec.mpich", "-launcher", "fork", "-hosts", "localhost"):
            self.assert_leaders([0, 0, 0], *step, *inner, "-n", 3, WORKER)


class SlurmPmix(SlurmPmi):
    plugin = "pmix"

    def test_names_reach_all_hosts(self):
        """This plugin has no name service, so they reach only the publisher's."""
        self.output_of("srun", "--mpi=pmix", "-N", 1, "-n", 3, NAMES)
        result = self.head.run(*self.launch(3), NAMES, "in_turn", "")
        self.assertRegex(result.stderr, r"MPI_Lookup_name.* is \d+, not 0")


class SlurmAllocation(SlurmCase):
    def test_no_plugin_is_an_error(self):
        result = self.head.run("srun", "--mpi=none", "-N", 2, WORKER)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertRegex(result.stderr, "(?s)srun has started this program as 2 processes.*--mpi=pmi2")

    def test_a_plain_program_runs_alone(self):
        self.assert_leaders([0], "salloc", "-N", 3, WORKER)
        self.assert_leaders([0], "srun", "--mpi=none", "-n", 1, WORKER)

    def test_mpiexec_uses_the_allocation(self):
        self.assert_leaders([0, 0, 2, 2, 4, 4], "salloc", "-N", 3, "--ntasks-per-node", 2, MPIEXEC, WORKER)
        self.assert_leaders([0, 1], "salloc", "-N", 2, "-w", "host[2-3]", MPIEXEC, WORKER)

    def test_allocation_for_a_hybrid_job(self):
        allocation = "salloc", "-N", 3, "--ntasks-per-node", 2, "--cpus-per-task", 2
        self.assert_leaders([0, 0, 2, 2, 4, 4], *allocation, MPIEXEC, "-genv", "OMP_PROC_BIND", "true", WORKER)

    def test_batch_script(self):
        self.output_of("sbatch", "--wait", "-N", 3, "--wrap", f"{WORKER} >alone && {MPIEXEC} {WORKER} >together")
        for name, leaders in ("alone", [0]), ("together", [0, 1, 2]):
            self.assertEqual(column(records((self.folder / name).read_text()), "leader"), leaders)

    def test_hydra_uses_the_allocation(self):
        self.assert_leaders([0, 0, 2, 2, 4, 4], "salloc", "-N", 3, "--ntasks-per-node", 2, "mpiexec.mpich", WORKER)


class Hydra(AnyLauncher, ClusterCase):
    def launch(self, ranks):
        return (os.environ.get("TEST_HYDRA", "mpiexec.mpich"), "-launcher", "rsh", "-launcher-exec",
                self.cluster.agent, "-hosts", HOSTS, "-ppn", 1, "-n", ranks)

    def test_a_container_with_its_own_network(self):
        """Rank 1 moves into host2's network, and so cannot reach rank 0's socket."""
        network = f"/proc/{self.hosts[1].pid}/ns/net"
        with open(network) as file:
            job = ("mpiexec.mpich", "-n", 1, WORKER, ":", "-n", 1, "nsenter", f"--net=/proc/1/root{self.folder}/net",
                   WORKER)
            self.head.run("sh", "-ec", f"touch net; mount --bind /proc/self/fd/{file.fileno()} net",
                          pass_fds=[file.fileno()], check=True)
        self.assert_fails(self.head.run(*job), 1, "(?s)cannot share memory with rank 0.*WEFT_PLACEMENT=exchange")
        self.assert_leaders([0, 1], *job, variables={"WEFT_PLACEMENT": "exchange"})

    def test_another_user_gets_no_memory(self):
        """The user keeps the right to read files, so that the test's program can be anywhere."""
        nobody = ("setpriv", "--reuid=65534", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        result = self.head.run("mpiexec.mpich", "-n", 1, WORKER, ":", "-n", 1, *nobody, WORKER)
        self.assert_fails(result, 1, "(?s)cannot share memory with rank 0.*another user")


class Wrappers(ClusterCase):
    def test_cleared_environment_that_cannot_be_made_up_for(self):
        nobody = ("setpriv", "--reuid=65534", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        for wrapper, cause in (("unshare", "--pid", "--fork", "--mount-proc"), "hidden mpiexec"), (nobody, "the user"):
            result = self.head.run(MPIEXEC, "-n", 2, *wrapper, "env", "-i", WORKER)
            self.assertEqual((result.returncode, result.stdout), (1, ""))
            self.assertIn(cause, result.stderr)


class OpenMpi(AnyLauncher, ClusterCase):
    def launch(self, ranks):
        """Its folder of libraries, which it gives only to remote ranks, may hold another libfabric."""
        return (os.environ.get("TEST_OPEN_MPI", "mpiexec.openmpi"), "--allow-run-as-root", "--mca", "plm_rsh_agent",
                self.cluster.agent, "--host", "host1:2,host2:2,host3:2", "--map-by", "node", "--bind-to", "none",
                "-n", ranks, "env", "-u", "LD_LIBRARY_PATH")


if __name__ == "__main__":
    unittest.main()
