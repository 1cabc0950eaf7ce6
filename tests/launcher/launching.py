"""What the launcher's tests share."""
import os
import select
import subprocess
import time
from pathlib import Path

from installation import BUILD, MPIEXEC, TIME_LIMIT, Case, run

RANK = BUILD / "tests/launcher.rank"
WHOLE_LIFE = ("init", "place", "finalize")
WHERE = "sh", "-c", "echo $WEFT_JOB_RANK ${MOCK_HOST:-here}"
BATCH = "SLURM", "PBS_", "LSB_", "PE_HOSTFILE"


def mpiexec(*arguments, **options):
    return run(MPIEXEC, *arguments, **options)


def shell(script):
    """A wrapper that has the rank's program as $0."""
    return "sh", "-c", script, RANK


def places(size):
    return sorted(f"{rank} of {size} in app 0" for rank in range(size))


def state_of(pid):
    """The state as ps shows it, or "Z" if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


class LauncherCase(Case):
    def lines_of(self, *arguments, **options):
        return sorted(self.output_of(MPIEXEC, *arguments, **options).splitlines())

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        job = subprocess.Popen([MPIEXEC, *map(str, arguments)], bufsize=0, **{**pipes, **options})
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        return job

    def read_until(self, fd, wanted, times=1):
        seen = b""
        while seen.count(wanted) < times:
            self.assertTrue(select.select([fd], [], [], TIME_LIMIT)[0], seen)
            more = os.read(fd if isinstance(fd, int) else fd.fileno(), 4096)
            self.assertTrue(more, seen)
            seen += more
        return seen

    def wait_for(self, condition):
        deadline = time.monotonic() + TIME_LIMIT
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.005)


class HostsCase(LauncherCase):
    """Has mocks of ssh and srun, which log their arguments and run the command here, with $MOCK_HOST set."""

    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(BATCH)}
        self.variables["PATH"] = f"{self.folder}:{os.environ['PATH']}"
        self.mock_ssh("")
        self.mock("srun", f'echo srun "$@" >> {self.log}; while [ "$1" != --nodelist ]; do shift; done\n'
                          'export MOCK_HOST=$2 SLURM_STEP_ID=0 SLURM_NTASKS=1 SLURMD_NODENAME=$2; shift 2; exec "$@"')

    def mock(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)
        return self.folder / name

    def mock_ssh(self, login):
        return self.mock("ssh", f'echo ssh $# "$@" >> {self.log}\n{login}\n'
                                'cd /; exec env -i MOCK_HOST="$1" WEFT_INTERFACE=lo /bin/sh -c "exec $2"')

    def launch(self, *arguments, variables=None, **options):
        return mpiexec(*arguments, env={**self.variables, **(variables or {})}, **options)

    def hosts_of(self, *arguments, **options):
        result = self.launch(*arguments, *WHERE, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        found = dict(line.split() for line in result.stdout.splitlines())
        return " ".join(found[str(rank)] for rank in range(len(found)))

    def file(self, name, text):
        (self.folder / name).write_bytes(text.encode())
        return self.folder / name
