"""Where ranks run, and how their hosts are reached."""
import os
import random
import shutil
import socket
import unittest

from installation import MPIEXEC, run
from launching import RANK, WHOLE_LIFE, WHERE, HostsCase, places, shell

ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "n[08-10],gpu", "SLURM_TASKS_PER_NODE": "2(x2),1,2"}


class Placement(HostsCase):
    def hostfile(self, content):
        (self.folder / "hosts").write_bytes(content)
        return self.folder / "hosts"

    def test_slots(self):
        for arguments, hosts in (
                ("--host a:2,b:3", "a a b b b"), ("-H a,b,a", "a b a"), ("-host a -hosts B:2,b", "a B B B"),
                ("--host a:2,b -n 7", "a a b a a b a"), ("--host a:9,b -ppn 2", "a a b b"),
                ("--host a,b,a -N 2 -n 5", "a a b b a"), ("--host a:3,b,c:2 --map-by node", "a b c a c a"),
                ("--host a,b -n 3 --map-by=node:OVERSUBSCRIBE", "a b a"), ("-H a,b --map-by ppr:2:node", "a a b b"),
                ("-npernode 3", "here here here"), ("--host localhost,a,127.0.0.1", "here a here"),
                ("--host [fd00::1]:2,fd00::2,me@b", "fd00::1 fd00::1 fd00::2 me@b")):
            with self.subTest(arguments):
                self.assertEqual(self.hosts_of(*arguments.split()), hosts)

    def test_several_programs(self):
        self.assertEqual(self.hosts_of("--host", "a:2,b:2", *WHERE, ":", "-n", 2), "a a b")
        self.assertEqual(self.hosts_of("--host", "a:2", *WHERE, ":", "--host", "b,a", *WHERE, ":"), "a a b a a")

    def test_hostfile(self):
        path = self.hostfile("\ufeff# ours\r\n\r\na:2 # fast\r\n\tb  slots = 1 max_slots=2\rc max-slots=2\n"
                             "fd00::1\u00a0slots=1".encode())
        for option in "--hostfile", "-f", "-machinefile":
            self.assertEqual(self.hosts_of(option, path), "a a b c c fd00::1")
        path = self.hostfile(b"a 2\nn[09-10]:2 user=me\nb.site 1 all.q@b.site UNDEFINED\nc 1 long.q@c 0,0:0,1")
        self.assertEqual(self.hosts_of("-f", path), "a a me@n09 me@n09 me@n10 me@n10 b.site c")
        self.assertEqual(self.hosts_of("--host", "r[1-2]n[1,3],a"), "r1n1 r1n3 r2n1 r2n3 a")
        result = self.launch("-f", self.hostfile(b"a ifhn=127.0.0.2\nb"), "-l", "printenv", "WEFT_INTERFACE")
        self.assertEqual(sorted(result.stdout.splitlines()), ["[0] 127.0.0.2", "[1] lo"])
        path = self.hostfile(b"a slots=1 max_slots=2\nb slots=2 max_slots=2\n")
        self.assertEqual(self.hosts_of("-f", path, "-n", 4), "a b b a")
        self.assert_fails(self.launch("-f", path, "-n", 5, "true"), 2, "max_slots")

    def test_bad_hostfile(self):
        for line, cause in (
                (b"b:x", "slots, not 'x'"), (b"b:0", "slots"), (b"b:99999999999", "slots"), (b"b 4 c 2", "slots="),
                (b"-oProxyCommand=x", "name"), (b"b;c", "name"), (b"b:2 slots=3", "twice"), (b"b" * 200, "127"),
                (b"b slots=3 max_slots=2", "max_slots"), (b"[::1", "slots"), (b"b:", "slots"),
                (b"b[2-1]", "range"), (b"b,c", "name"), (b"b user=-x", "name"), (b"b ifhn=$x", "name"),
                (b"b:2 binding=core", "--bind-to")):
            result = self.launch("-f", self.hostfile(b"a\r\n\n" + line), "true")
            self.assert_fails(result, 2, f"hosts, line 3: .*{cause}")
        for content, cause in (b"# none\n", "no host"), ("a\n".encode("utf-16"), "UTF-16"):
            self.assert_fails(self.launch("-f", self.hostfile(content), "true"), 2, cause)
        for path, cause in (self.folder / "absent", "No such"), (self.folder, "directory"), ("/dev/zero", "larger"):
            self.assert_fails(self.launch("-f", path, "true"), 2, cause)
        self.assertFalse(self.log.exists())

    def test_bad_options(self):
        for arguments, cause in (
                ("--host -a", "name"), ("--host ,", "no host"), ("--map-by rack", "slot, node"),
                ("-ppn 0", "from 1"), ("--host a --split-nodes 2", "no hosts"),
                ("--host a,b -n 131073", "at most 65536"),
                ("--host a,b -n 1048576 --replicas 2", "every replica"), ("--replicas 2 --with-ft ulfm", "choose one")):
            self.assert_fails(self.launch(*arguments.split(), "true"), 2, cause)
        self.assertFalse(self.log.exists())

    def test_replicas_are_apart(self):
        choices = random.Random(3)
        for _ in range(8):
            hosts = [f"h{i}:{choices.randint(1, 4)}" for i in range(choices.randint(1, 4))]
            ranks, replicas = choices.randint(1, 5), choices.randint(2, 3)
            policy = choices.choice(("slot", "node"))
            arguments = "-H", ",".join(hosts), "-n", ranks, "--replicas", replicas, "--map-by", policy
            self.launch(*arguments, "sh", "-c", "echo $MOCK_HOST >> $WEFT_JOB_RANK", cwd=self.folder, check=True,
                        variables={"WEFT_LOCAL_PATHS": str(self.folder)})
            for path in (self.folder / str(rank) for rank in range(ranks)):
                used = path.read_text().split()
                path.unlink()
                self.assertEqual((len(used), len(set(used))), (replicas, min(replicas, len(hosts))), arguments)

    def test_slurm_allocation(self):
        self.assertEqual(self.hosts_of(variables=ALLOCATION), "n08 n08 n09 n09 n10 gpu gpu")
        self.assertEqual([line.split()[0] for line in self.log.read_text().splitlines()], ["srun"] * 4)
        batch = {**ALLOCATION, "SLURMD_NODENAME": "n08"}
        self.assertEqual(self.hosts_of("-ppn", 1, variables=batch), "here n09 n10 gpu")
        self.assertEqual(self.hosts_of(variables={**ALLOCATION, "WEFT_JOB_RANK": "0"}), "here")
        racks = {**ALLOCATION, "SLURM_JOB_NODELIST": "r[1-2]n[1,3]", "SLURM_TASKS_PER_NODE": "1(x4)"}
        self.assertEqual(self.hosts_of(variables=racks), "r1n1 r1n3 r2n1 r2n3")
        result = self.launch("-H", "n10", "sh", "-c", "echo $SLURMD_NODENAME $SLURM_NTASKS $SLURM_STEP_ID",
                             variables={**ALLOCATION, "SLURM_NTASKS": "7", "SLURMD_NODENAME": "n08"})
        self.assertEqual(result.stdout, "n10 7\n")
        for nodes in "n[3-1]", "n[1", "n[0-999999999]":
            self.assert_fails(self.launch("true", variables={**ALLOCATION, "SLURM_JOB_NODELIST": nodes}), 2, "Slurm")


class Agents(HostsCase):
    def test_one_job_on_several_nodes(self):
        for arguments in ("--split-nodes", 3), ("--host", "a,b", "--map-by", "node"):
            result = self.launch(*arguments, "-n", 4, RANK, *WHOLE_LIFE)
            self.assertEqual((sorted(result.stdout.splitlines()), result.stderr), (places(4), ""))

    def test_this_machine_needs_no_agent(self):
        result = self.launch("--host", f"localhost:2,{socket.gethostname()}", "readlink", "/proc/self/fd/0")
        self.assertEqual((result.stdout, self.log.exists()), ("/dev/null\n" * 3, False))

    def test_launch_agent_gets_the_host_and_a_fixed_command(self):
        agent = (self.folder / "ssh").rename(self.folder / "my agent")
        self.launch("--launch-agent", agent, "--host", "a:2,unused", "-n", 2, "true", "private", check=True)
        self.assertEqual(self.log.read_text(), f"ssh 2 a {MPIEXEC.resolve()} --agent\n")

    def test_texts_arrive_unchanged(self):
        odd = self.folder / "it's \"$odd\" `here`\n;"
        odd.mkdir()
        launcher = shutil.copy(MPIEXEC, odd)
        texts = [b"", b"a b", b"'\"\\$(x)`y`;*\n\r", bytes(range(1, 256)), b"z" * 100000]
        script = 'printf "%s\\0" "$@" "$OWN" "$SET" "$(pwd -P)"'
        result = run(launcher, "--host", "a", "-genv", "SET", odd, "sh", "-c", script, "sh", *map(os.fsdecode, texts),
                     cwd=odd, text=False, env={**self.variables, "OWN": os.fsdecode(texts[3])})
        self.assertEqual(result.stdout.split(b"\0"), [*texts, texts[3], bytes(odd), bytes(odd), b""], result.stderr)

    def test_login_scripts_may_talk(self):
        self.mock_ssh("seq 30000; printf 'no newline'; echo warning >&2")
        result = self.launch("--host", "a,b", "echo", "hello")
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "hello\n" * 2, ""))

    def test_more_hosts_than_start_at_once(self):
        self.assertEqual(self.launch("--split-nodes", 70, "echo").stdout, "\n" * 70)

    def test_nodes_on_one_machine_bind_to_different_cores(self):
        arguments = "-n", 2, "--bind-to", "core", RANK, "cpus"
        self.assertEqual(self.lines_of("--split-nodes", 2, *arguments), self.lines_of(*arguments))

    def test_host_that_cannot_be_used(self):
        greeting = "printf '\\001weft agent 0.0/0\\n'"
        for login, cause in (
                ("echo no route >&2; exit 255", "cannot reach host b: ssh exited with status 255\n  no route"),
                ("exec sleep 100", "cannot reach host b: no answer"), (greeting, "host b: .*version 0.0/0"),
                ("eval $2 </dev/null | head -1; seq 99; exit", "lost host b: something other than mpiexec")):
            self.mock_ssh(f"if [ $1 = b ]; then {login}; fi")
            timeout = "0.5" if "no answer" in cause else "60"
            result = self.launch("--host", "b,a", "echo", "ran", variables={"WEFT_HOST_TIMEOUT": timeout})
            self.assert_fails(result, 1, cause)
            self.assertEqual(result.stdout, "")
        result = self.launch("--launch-agent", "/absent", "--host", "a", "true")
        self.assert_fails(result, 1, "host a: cannot run /absent")

    def test_other_mpi_library_is_refused(self):
        result = self.launch("--host", "a,b", "bash", "-c", "echo cmd=init pmi_version=1 >&$PMI_FD; exec sleep 100")
        self.assert_fails(result, 1, "its own MPI library, which mpiexec serves only on one machine")

    def test_options_reach_the_ranks(self):
        result = self.launch("--host", "a", "--check", "-wdir", "/dev", "-env", "OWN", "1", "sh", "-c",
                             "echo $WEFT_CHECK $OWN $WEFT_JOB_SIZE $(pwd)")
        self.assertEqual(result.stdout, "on 1 1 /dev\n")

    def test_program_that_cannot_start(self):
        self.assert_fails(self.launch("--host", "a,b", "true", ":", "absent"), 127, r"cannot run absent.*\[host b\]")


class EachProgram(HostsCase):
    def seen(self, script, *programs):
        """Runs a program for each list of options, and returns what the ranks print, in their order."""
        show = shell(f"echo $WEFT_JOB_RANK {script}")
        words = [word for options in programs for word in (":", *options.split(), *show)]
        result = self.launch(*words[1:], variables={"V": "inherited"})
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return " ".join(line.partition(" ")[2] for line in sorted(result.stdout.splitlines()))

    def test_variables(self):
        for hosts in "", "--host a,b ":
            for programs, wanted in ((("-x V=a", "-x V=b", ""), "a b a"), (("", "-x V=a", "-x V=b"), "a a b"),
                                     (("-x V", "-x V=b", "-x V"), "inherited b inherited"),
                                     (("-genv V all", "-x V=b", "-env V c"), "all b c")):
                self.assertEqual(self.seen("$V", hosts + programs[0], *programs[1:]), wanted)

    def test_ranks_per_node(self):
        self.assertEqual(self.seen("$MOCK_HOST", "-ppn 1 --host a,b", "-ppn 2 --host c,d"), "a b c c d d")
        self.assertEqual(self.seen("$MOCK_HOST", "-ppn 1 -n 2 --host a,b", "-ppn 2 -n 3"), "a b a a b")

    def test_mapping(self):
        self.assertEqual(self.seen("$MOCK_HOST", "--map-by node --host a:2,b:2", "--map-by slot --host c:2,d:2"),
                         "a b a b c c d d")

    def test_binding(self):
        for hosts in "", "--host a,b ":
            seen = self.seen("$(env -u OMP_NUM_THREADS nproc)", hosts + "--bind-to hwthread", "--bind-to none", "")
            self.assertEqual(seen, f"1 {len(os.sched_getaffinity(0))} 1")

    def test_a_timeout_for_the_ranks_is_also_the_launchers(self):
        self.mock_ssh("exec sleep 100")
        self.assert_fails(self.launch("-x", "WEFT_HOST_TIMEOUT=0.2", "--host", "a", "true"), 1, "no answer .*0.2 s")


if __name__ == "__main__":
    unittest.main()
