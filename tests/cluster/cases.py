"""What the tests on a cluster share. Their files are named check_*.py, so that `make test` leaves them out."""
import select
import subprocess

from cluster import TIME_LIMIT, Cluster, wait_until
from external import column, records
from installation import BUILD, MPIEXEC, Case

HOSTS = "host1,host2,host3"


class ClusterCase(Case):
    """A test with three hosts of its own. Commands run on the first."""

    def setUp(self):
        self.cluster = Cluster()
        self.addCleanup(self.cluster.close)
        self.hosts, self.folder = self.cluster.hosts, self.cluster.folder
        self.head = self.hosts[0]
        self.by_agent = (MPIEXEC, "--launch-agent", self.cluster.agent)

    def output_of(self, *command, **options):
        result = self.head.run(*command, **options)
        self.assertEqual(result.returncode, 0, (command, result.stderr))
        self.assertNotIn("weft: ", result.stderr)
        return result.stdout

    def assert_leaders(self, leaders, *command, **options):
        """The command runs boot.worker, and the lowest rank on each rank's node is as given."""
        lines = records(self.output_of(*command, **options))
        self.assertEqual(column(lines, "leader"), leaders)
        self.assertEqual(column(lines, "network"), [int(any(leaders))] * len(leaders))
        return lines

    def start_running(self, *command, **options):
        """Starts a job of boot.worker, and returns once its ranks have all talked to each other."""
        job = self.head.start(*command, stdin=subprocess.PIPE, **options)
        self.assertTrue(select.select([job.stdout], [], [], TIME_LIMIT)[0])
        if job.stdout.readline() != "running\n":
            self.fail(job.communicate(timeout=TIME_LIMIT)[1])
        return job

    def job_processes(self, host):
        """Ranks, launchers and agents, and the shells and ssh clients that have started them."""
        if host.holder.poll() is not None:
            return {}
        return {pid: words for pid, words in host.processes().items() if str(BUILD) in " ".join(words)}

    def assert_nothing_left(self, seconds=3):
        wait_until(lambda: not any(map(self.job_processes, self.hosts)), "the job's processes are gone", seconds)
