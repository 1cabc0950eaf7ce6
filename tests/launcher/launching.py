"""What the launcher's tests share."""
import os
import select
import subprocess
import time
from pathlib import Path

from installation import BUILD, MPIEXEC, TIME_LIMIT, Case, run

RANK = BUILD / "tests/launcher.rank"
WHOLE_LIFE = ("init", "place", "finalize")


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
