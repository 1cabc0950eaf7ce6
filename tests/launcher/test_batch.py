"""Jobs inside PBS, LSF, Grid Engine and Slurm, whose remote starters are played by stand-ins."""
import socket
import sys
import unittest

from installation import MPIEXEC
from launching import RANK, WHOLE_LIFE, HostsCase, places

COOKIE = "6B8C4F9D774B0AA5"
LOOPBACK = "-localhost", "127.0.0.1"


class Batch(HostsCase):
    def setUp(self):
        super().setUp()
        self.variables["WEFT_INTERFACE"] = "lo"
        self.agent = f"{MPIEXEC.resolve()} --agent"

    def starter(self, name, options, command):
        self.mock(name, f'echo {name} "$@" >> {self.log}; shift {options}; export MOCK_HOST=$1; shift\n{command}')

    def pbs(self, name="pbs_tmrsh", options=0, before=""):
        """PBS runs the words with no shell, with none of the caller's variables, and without its stdin and stdout."""
        self.starter(name, options, f'{before}\nenv -i MOCK_HOST=$MOCK_HOST PBS_JOBID=1 PBS_JOBCOOKIE={COOKIE} '
                                    'PBS_NODENUM=1 "$@" </dev/null >/dev/null')
        self.variables.update(PBS_JOBID="1.server", PBS_JOBCOOKIE=COOKIE, PBS_TASKNUM="1", PBS_NODENUM="0",
                              PBS_EXEC=str(self.folder), PBS_NODEFILE=str(self.nodes("{0}.site\na\na\nb\n")))

    def nodes(self, text):
        return self.file("nodes", text.format(socket.gethostname().split(".")[0]))

    def check_job(self, command, *options):
        self.assertEqual(self.hosts_of(*options), "here a a b")
        self.assertEqual([line.split(" 127.0.0.1")[0] for line in sorted(self.log.read_text().splitlines())],
                         [f"{command} {host} {self.agent}" for host in "ab"])
        result = self.launch(*options, RANK, *WHOLE_LIFE)
        self.assertEqual((sorted(result.stdout.splitlines()), result.stderr), (places(4), ""))
        self.assertEqual(self.launch(*options, "-H", "b", "cat", input="text" * 100000).stdout, "text" * 100000)
        self.assertEqual(self.hosts_of(variables={"WEFT_JOB_RANK": "0"}), "here")
        self.log.unlink()
        self.assertEqual(self.hosts_of("-launcher", "ssh", "-ppn", 1), "here a b")
        self.assertEqual(self.log.read_text().count("ssh 2"), 2)

    def test_pbs(self):
        self.pbs()
        self.check_job("pbs_tmrsh", *LOOPBACK)
        result = self.launch(*LOOPBACK, "-bootstrap", "rsh", "-bootstrap-exec", "pbs_tmrsh", "printenv", "PBS_NODENUM")
        self.assertEqual(sorted(result.stdout.split()), ["0", "1", "1", "1"])
        self.assertEqual(self.hosts_of(variables={"PBS_TASKNUM": "00000002"}), "here")

    def test_torque(self):
        self.pbs("pbsdsh", 1)
        self.variables["PBS_VERSION"] = "TORQUE-6.1.3"
        self.check_job("pbsdsh -h", *LOOPBACK)

    def test_pbs_caller_without_the_cookie_hears_nothing(self):
        caller = ("import socket, sys; call = socket.create_connection(sys.argv[1:3]); call.send(b'x' * 17); "
                  "sys.exit(len(call.recv(1)))")
        self.pbs(before=f'{sys.executable} -c "{caller}" $3 $4 || exit')
        self.assertEqual(self.hosts_of(*LOOPBACK, "-H", "a"), "a")

    def test_pbs_starter_that_fails(self):
        self.pbs(before="echo not a node of the job >&2; exit 255")
        self.assert_fails(self.launch(*LOOPBACK, "-H", "a", "true"), 1, "(?s)cannot reach host a.*not a node")

    def test_pbs_node_files(self):
        self.pbs()
        self.nodes("only\nonly\n")
        self.assertEqual(self.hosts_of(), "here here")
        self.nodes("a\nb\n")
        self.assertEqual(self.hosts_of(variables={"PBS_JOBCOOKIE": ""}), "a b")
        self.assertEqual(self.log.read_text().count("ssh 2"), 2)
        self.nodes("a\n-b\n")
        self.assert_fails(self.launch("true"), 2, "PBS_NODEFILE .*line 2")
        self.nodes("").unlink()
        self.assert_fails(self.launch("true"), 0, "warning: the batch job's hosts are not used")

    def test_lsf(self):
        self.starter("blaunch", 0, 'exec sh -c "$*"')
        self.variables.update(LSB_JOBID="1", LSB_DJOB_HOSTFILE=str(self.nodes("b\na\n")))
        self.assertEqual(self.hosts_of(), "b a")
        self.log.unlink()
        self.variables["LSB_MCPU_HOSTS"] = f"{socket.gethostname()} 1 a 2 b 1 "
        self.check_job("blaunch")
        self.assert_fails(self.launch("true", variables={"LSB_MCPU_HOSTS": "a 2 b"}), 2, "LSB_MCPU_HOSTS")

    def test_grid_engine(self):
        (self.folder / "bin/lx").mkdir(parents=True)
        self.starter("qrsh", 2, 'exec sh -c "$*"')
        (self.folder / "qrsh").rename(self.folder / "bin/lx/qrsh")
        nodes = self.nodes("{0} 1 all.q@{0} UNDEFINED\na 2 all.q@a <NULL>\nb 1 long.q@b 0,1\n")
        self.variables.update(JOB_ID="1", PE_HOSTFILE=str(nodes), SGE_ROOT=str(self.folder), ARC="lx")
        self.check_job("qrsh -inherit -V")

    def test_slurm_gives_an_agent_more_than_one_task_has(self):
        per_task = {"SLURM_TRES_PER_TASK": "cpu=4,gres/gpu=1", "SLURM_GPUS_PER_TASK": "1", "SLURM_GPUS": "8",
                    "SLURM_TRES_BIND": "gres/gpu:per_task:1", "SLURM_GPU_BIND": "closest", "SLURM_NTASKS_PER_GPU": "1"}
        srun = self.folder / "srun"
        srun.write_text(srun.read_text().replace("\n", f"\nenv > {self.folder}/seen\n", 1))
        result = self.launch("env", variables={"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "a", **per_task})
        for name, value in per_task.items():
            self.assertNotIn(f"{name}=", (self.folder / "seen").read_text())
            self.assertIn(f"{name}={value}\n", result.stdout)


if __name__ == "__main__":
    unittest.main()
