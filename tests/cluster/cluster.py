"""Test hosts on one machine. Needs root.

    with Cluster() as cluster:
        host1, host2, host3 = cluster.hosts
        host1.run(MPIEXEC, "--launch-agent", cluster.agent, "--host", "host1,host2,host3", program)

A host has its own name, network, processes, /run and /dev/shm, and sees this machine's other files. Its eth0 leads to
a bridge in one more namespace, and there is no route out. The namespaces have no names: each lasts as long as a
process that ends when this one closes a pipe. So nothing is left, however this process ends.

As a program, this runs a command on host1: cluster.py [--ssh] COMMAND...   $AGENT is then the launch agent.
"""
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
SUBNET = "10.77.0"
TIME_LIMIT = 60
# It has an address, and nothing answers there.
ABSENT_HOST = "host9"


def wait_until(condition, what, seconds=TIME_LIMIT):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s in vain until {what}")
        time.sleep(0.02)


class Namespaces:
    """New namespaces, in which a shell runs `script`. That must print an empty line, and then read to the end."""

    def __init__(self, cluster, kinds, script):
        self.cluster, self.kinds = cluster, kinds
        self.holder = subprocess.Popen(["unshare", *kinds, "--fork", "--kill-child", "sh", "-ec", script],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=cluster.variables,
                                       start_new_session=True)
        cluster.cleanups.enter_context(self.holder)
        if self.holder.stdout.readline() != b"\n":
            raise RuntimeError("cannot make namespaces; that needs root")
        self.pid = int(subprocess.check_output(["pgrep", "-P", str(self.holder.pid)]))

    def enter(self, command, variables, options):
        words = ["nsenter", "--target", self.pid, *self.kinds, f"--wd={options.pop('cwd', self.cluster.folder)}"]
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True,
                    "env": {**self.cluster.variables, **(variables or {})}}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return list(map(str, [*words, *command])), {**defaults, **options}

    def run(self, *command, variables=None, timeout=TIME_LIMIT, **options):
        """Like subprocess.run, with the output captured as text."""
        words, options = self.enter(command, variables, options)
        return subprocess.run(words, timeout=timeout, **options)

    def start(self, *command, variables=None, **options):
        """Like subprocess.Popen. The command ends with its host at the latest."""
        words, options = self.enter(command, variables, options)
        process = subprocess.Popen(words, **options)
        self.cluster.started.append(process)
        return process

    def shell(self, script):
        """The script must succeed."""
        result = self.run("sh", "-ec", script)
        if result.returncode:
            raise RuntimeError(f"{script}: {result.stderr}")
        return result.stdout


class Host(Namespaces):
    def __init__(self, cluster, number):
        self.name, self.address = f"host{number}", f"{SUBNET}.{number}"
        folder = shlex.quote(str(cluster.folder))
        super().__init__(cluster, ("--net", "--uts", "--ipc", "--mount", "--pid"), f"""
            mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /dev/shm
            mount --bind {folder}/hosts /etc/hosts; mount -t tmpfs -o mode=755 tmpfs /run
            hostname {self.name}; ip link set lo up
            exec {cluster.remote} --serve {self.name}""")
        cluster.switch.shell(f"""ip link add {self.name} type veth peer name eth0 netns {self.pid}
                                 ip link set {self.name} master bridge0 up""")
        self.shell(f"""ip link set eth0 addrgenmode none; ip address add {self.address}/24 dev eth0
                       ip link set eth0 up""")

    def cut(self):
        """Packets to and from this host vanish, and nobody is told."""
        self.cluster.switch.shell(f"ip link set {self.name} nomaster")

    def mend(self):
        self.cluster.switch.shell(f"ip link set {self.name} master bridge0")

    def die(self):
        """As if the power had failed: the kernel kills all processes when the first one ends."""
        self.cut()
        self.holder.stdin.close()
        self.holder.wait()

    def processes(self):
        """The command lines of the living processes, by their pids on this host."""
        found = {}
        for path in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (path / "cmdline").read_bytes().decode(errors="replace").split("\0")[:-1]
                if words and path.name != "1":
                    found[int(path.name)] = words
        return found

    def serve(self, name, *command, **options):
        """Starts a daemon that stays in the foreground, with its output in the cluster's folder."""
        with open(self.cluster.folder / f"{name}.{self.name}.log", "w") as log:
            return self.start(*command, stdout=log, stderr=log, **options)

    def await_port(self, port):
        wait_until(lambda: self.shell(f"ss -Hltn sport = :{port}"), f"{self.name} listens on port {port}")


class Cluster:
    def __init__(self, size=3):
        self.cleanups, self.started = contextlib.ExitStack(), []
        try:
            self.build(size)
        except BaseException:
            self.close()
            raise

    def build(self, size):
        self.folder = Path(self.cleanups.enter_context(tempfile.TemporaryDirectory(prefix="weft-cluster-")))
        self.cleanups.callback(self.reap)
        (self.folder / "bin").mkdir()
        self.variables = {"PATH": f"{self.folder}/bin:{SYSTEM_PATH}", "HOME": str(self.folder),
                          "TMPDIR": str(self.folder)}
        self.remote = shlex.join([sys.executable, "-BS", str(HERE / "remote.py"), str(self.folder)])
        # It is called as ssh is, but does not depend on the network.
        self.agent = self.add_command("agent", f'exec {self.remote} "$@"')
        self.write("hosts", "127.0.0.1 localhost\n" + "".join(f"{SUBNET}.{n} host{n}\n" for n in range(1, 10)))
        self.switch = Namespaces(self, ("--net",), f"""
            ip link add bridge0 type bridge; ip link set bridge0 up
            echo; cat; rm -rf {shlex.quote(str(self.folder))}""")
        self.hosts = [Host(self, number) for number in range(1, size + 1)]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def add_command(self, name, script):
        path = self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def start_sshd(self):
        """From now on `ssh HOST COMMAND` works on every host, with keys and settings of the cluster's own."""
        for key in "host_key", "user_key":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key], check=True)
        self.write("known_hosts", "* " + (self.folder / "host_key.pub").read_text())
        client = self.write("ssh_config", f"""
            IdentityFile {self.folder}/user_key
            IdentitiesOnly yes
            UserKnownHostsFile {self.folder}/known_hosts
            GlobalKnownHostsFile /dev/null
            KexAlgorithms curve25519-sha256
            BatchMode yes\n""")
        self.add_command("ssh", f'exec {shutil.which("ssh", path=SYSTEM_PATH)} -F {client} "$@"')
        for host in self.hosts:
            server = self.write(f"sshd_config.{host.name}", f"""
                ListenAddress {host.address}
                HostKey {self.folder}/host_key
                AuthorizedKeysFile {self.folder}/user_key.pub
                AuthenticationMethods publickey
                StrictModes no
                PermitUserRC no
                PidFile none
                SetEnv {" ".join(f"{name}={value}" for name, value in self.variables.items())}\n""")
            # sshd would record logins in the machine's own files.
            host.shell("mkdir /run/sshd; mount -t tmpfs tmpfs /var/log")
            host.serve("sshd", shutil.which("sshd", path=SYSTEM_PATH), "-D", "-e", "-f", server)
        for host in self.hosts:
            host.await_port(22)

    def reap(self):
        for process in self.started:
            with process:
                process.kill()

    def close(self):
        self.cleanups.close()

    def __enter__(self):
        return self

    def __exit__(self, *unused):
        self.close()


def main(arguments):
    with Cluster() as cluster:
        if arguments[:1] == ["--ssh"]:
            cluster.start_sshd()
            del arguments[0]
        variables = {**os.environ, **cluster.variables, "AGENT": str(cluster.agent)}
        return cluster.hosts[0].run(*arguments, variables=variables, cwd=os.getcwd(), timeout=None,
                                    stdin=None, stdout=None, stderr=None).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
