"""What job scripts for Open MPI, Hydra and Intel MPI rely on."""
import re
import shutil
import signal
import sys
import unittest

from installation import BUILD, MPIEXEC, SOURCE
from launching import RANK, HostsCase, mpiexec, shell

BOTH = shell("echo out $WEFT_JOB_RANK; echo err $WEFT_JOB_RANK >&2")
HERE_AND_ACROSS = (), ("--split-nodes", 2)


class Options(HostsCase):
    def test_every_option_of_the_table_is_taken_or_refused_with_a_remedy(self):
        source = re.sub(r'"\s+"', "", (SOURCE / "launcher/cli/peers.c").read_text())
        rows = re.findall(r'(SAME_AS|ACCEPTED|REFUSED)\(\s*"([^"]+)",\s*(\d?)', source)
        self.assertGreater(len(rows), 50)
        for kind, names, count in rows:
            for name in names.split("|")[:2]:
                words = ("--" + name).split(":") + ["1"] * int(count or 0)
                words = [words[0], "=".join(words[1:])] if ":" in name else words
                result = self.launch(*words, "--version", cwd=self.folder)
                if kind == "REFUSED":
                    self.assert_fails(result, 2, r"is not supported: \w+")
                else:
                    self.assertRegex(result.stdout + result.stderr, "^mpiexec .Weft|needs|hostfile 1|ppr", name)

    def test_usual_lines(self):
        for line in ("-c 2", "-perhost 2", "-n 2 --mca btl ^openib -q", "-n 2 -genvall -launcher fork -iface lo",
                     "-np 2 --prtemca a b --display allocation --runtime-options show-progress --prefix /usr"):
            self.assertEqual(self.lines_of(*line.split(), *shell("echo $WEFT_JOB_SIZE")), ["2", "2"])

    def test_variables_of_ranks(self):
        show = shell("echo $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE "
                     "$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE")
        self.assertEqual(self.lines_of("--split-nodes", 2, "-n", 3, "--map-by", "node", *show),
                         ["0/3 0/2", "1/3 0/1", "2/3 1/2"])

    def test_inherited_variables(self):
        show = shell("echo $A,$AB,$C,$HOME")
        for line, wanted in (("-genvlist AB,C", ",2,3,/h"), ("-genvnone -genv C 4", ",,4,/h"),
                             ("-envnone -x A", "1,,,/h"),
                             ("-genvnone -envall", "1,2,3,/h"), ("--mca mca_base_env_list A=5;C", "5,2,3,/h")):
            for hosts in HERE_AND_ACROSS:
                variables = {"A": "1", "AB": "2", "C": "3", "HOME": "/h"}
                self.assertEqual(self.lines_of(*hosts, "-n", 1, *line.split(), *show, variables=variables), [wanted])

    def test_interface(self):
        for line, variables, wanted in (("-iface a", {"I_MPI_HYDRA_IFACE": "b"}, "a"), ("", {"HYDRA_IFACE": "b"}, "b"),
                                        ("--mca btl_tcp_if_include a,10.0.0.0/8", {}, "a,10.0.0.0/8"),
                                        ("", {"OMPI_MCA_btl_tcp_if_include": "a", "WEFT_INTERFACE": "b"}, "b")):
            self.assertEqual(self.lines_of(*line.split(), "printenv", "WEFT_INTERFACE", variables=variables), [wanted])

    def test_universe(self):
        cores = int(re.search(r"(?i)cores\D+(\d+)", self.output_of(BUILD / "bin/weft-info"))[1])
        for line, wanted in (("", cores), ("-usize 40", 40), ("-usize INFINITE", -1), ("-usize SYSTEM", cores),
                             ("-H localhost:7", 7), ("-H localhost:3,unused:2", 5), (f"-usize 9 {MPIEXEC}", 9)):
            self.assertEqual(self.lines_of("-n", 1, *line.split(), RANK, "init", "universe", "finalize"), [str(wanted)])

    def test_configfile(self):
        path = self.file("apps", "\ufeff# ours\r\n-genv A 'a  b'\r\n-n 2 sh -c \"echo \\\"$A\\\" $B\" # two\r\n\r\n"
                                 "\t-env B c \\\r\n  echo ':' $(x) d#e : pwd")
        for option in "-configfile", "--app":
            self.assertEqual(self.lines_of("-wdir", "/dev", option, path, "-l"),
                             ["[0] a  b", "[1] a  b", "[2] : $(x) d#e", "[3] /dev"])
        for text, cause in (("", "no program"), ("true\n-n 2", "no program"), ("\necho 'a", "line 2: .*not closed"),
                            (f"--app {path}", "only one"), ("--fast true", "unknown")):
            self.assert_fails(mpiexec("--app", self.file("apps", text)), 2, cause)
        self.assert_fails(mpiexec("--app", path, "true"), 2, "gives the programs")

    def test_quiet(self):
        for hosts in HERE_AND_ACROSS:
            for program in shell("exit 3"), (RANK, "init", "finalize", "exit=3"):
                result = mpiexec(*hosts, "-q", "-n", 2, *program)
                self.assertEqual((result.returncode, result.stderr), (3, ""))
        self.assert_fails(mpiexec("-q", "absent"), 127, "cannot run")

    def test_second_user_signal(self):
        waiting = ("import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [12]); print('ready', flush=True)\n"
                   "while not signal.sigpending(): time.sleep(0.01)\nprint('caught', flush=True); signal.pause()")
        for hosts in HERE_AND_ACROSS:
            job = self.start(*hosts, *shell("trap 'echo caught' USR2; echo ready; while :; do sleep 0.01; done"), ":",
                             *shell("echo ready; exec sleep 100"), ":", sys.executable, "-c", waiting)
            self.read_until(job.stdout, b"ready", 3)
            job.send_signal(signal.SIGUSR2)
            self.read_until(job.stdout, b"caught", 2)
            self.read_until(job.stderr, b"what the ranks are doing")
            job.terminate()
            self.assertEqual(job.wait(), 128 + signal.SIGTERM)


class Streams(HostsCase):
    def files(self):
        return {str(path.relative_to(self.folder / "o")): path.read_text()
                for path in (self.folder / "o").rglob("*") if path.is_file()}

    def test_tags(self):
        for line, wanted in (("-l", r"\[0\] "), ("-prepend-rank", r"\[0\] "), ("--output tag", r"\[0\] "),
                             ("-H a -prepend-pattern %h/%r/%s%n%%%", "a/0/%s%n%%"),
                             ("-prepend-pattern %t:", r"[.\d]+:"),
                             ("--timestamp-output -l", r"\w+ \w+ +\d+ \d\d:\d\d:\d\d \d{4} \[0\] ")):
            self.assertRegex(self.launch(*line.split(), "seq", 2).stdout, f"^{wanted}1\n{wanted}2\n$")

    def test_patterns(self):
        (self.folder / "o").mkdir()
        for hosts in HERE_AND_ACROSS:
            self.file("o/$(x) %s.1", "from an earlier job, and longer")
            self.assertEqual(self.lines_of(*hosts, "-n", 2, "-outfile-pattern", "o/$(x) %s.%r", "-errfile-pattern",
                                           "o/errors", *BOTH, cwd=self.folder), [])
            files = self.files()
            self.assertEqual(sorted(files.pop("errors").splitlines()), ["err 0", "err 1"])
            self.assertEqual(files, {"$(x) %s.0": "out 0\n", "$(x) %s.1": "out 1\n"})
        self.assert_fails(mpiexec("-outfile-pattern", self.folder / "absent/%r", "true"), 2, "absent/0: No such")
        self.assert_fails(mpiexec("-outfile-pattern", "/dev/full", "echo"), 1, "No space")

    def test_folders(self):
        for line, out, err, shown in (("--output-filename o/%r", "%r/1/rank.09/stdout", "%r/1/rank.09/stderr", 10),
                                      ("--output-filename o:nojobid,nocopy", "rank.09/stdout", "rank.09/stderr", 0),
                                      ("--output file=o/f:nocopy", "f.1.09.out", "f.1.09.err", 0)):
            result = mpiexec("-n", 10, *line.split(), *BOTH, cwd=self.folder)
            self.assertEqual((result.stdout.count("out"), result.stderr.count("err")), (shown, shown))
            files = self.files()
            self.assertEqual((len(files), files[out], files[err]), (20, "out 9\n", "err 9\n"))
            shutil.rmtree(self.folder / "o")

    def test_merged(self):
        self.assertEqual(self.lines_of("--merge-stderr-to-stdout", *BOTH), ["err 0", "out 0"])

    def test_input(self):
        for hosts in (*HERE_AND_ACROSS, ("--replicas", 2)):
            for reader, counts in ("2", "0 0 9"), ("none", "0 0 0"), ("all", "9 9 9"):
                lines = self.lines_of(*hosts, "-n", 3, "-l", "--stdin", reader, "wc", "-c", input="some text")
                self.assertEqual(" ".join(line.split()[1] for line in lines), counts)
        self.assert_fails(mpiexec("--stdin", 1, "true"), 2, "1 ranks")


class RemoteShells(HostsCase):
    def command(self, *arguments, **options):
        self.log.write_text("")
        self.assertEqual(self.hosts_of("-H", "localhost,a", *arguments, **options), "here a")
        return self.log.read_text().removesuffix(f" a {MPIEXEC.resolve()} --agent\n")

    def test_choices(self):
        for name in "rsh", "other":
            self.mock(name, f'echo {name} "$@" >> {self.log}; shift $(($# - 2)); MOCK_HOST=$1 exec sh -c "$2"')
        self.assertEqual(self.command("-launcher", "rsh"), "rsh")
        self.assertEqual(self.command("-bootstrap", "ssh", "-bootstrap-exec", "other"), "other")
        self.assertEqual(self.command("--mca", "plm_rsh_agent", "other -q : rsh", "--mca", "plm_rsh_args", "-p $(x)"),
                         "other -q -p $(x)")
        self.assertEqual(self.command(variables={"I_MPI_HYDRA_BOOTSTRAP": "slurm",
                                                 "HYDRA_LAUNCHER_EXTRA_ARGS": "--external-launcher"}), "ssh 2")
        self.assertEqual(self.hosts_of("-launcher", "fork", "-H", "a,b"), "here here")
        self.assert_fails(self.launch("-launcher", "manual", "true"), 2, "--launch-agent")

    def test_prefix(self):
        prefix = self.folder / "it's $(there)"
        (prefix / "lib/weft").mkdir(parents=True)
        (prefix / "bin").mkdir()
        shutil.copy(MPIEXEC, prefix / "bin")
        result = self.launch("--prefix", prefix, "-H", "a", *shell('readlink /proc/$PPID/exe; echo "${PATH%%:*}"'))
        self.assertEqual(result.stdout, f"{prefix}/bin/mpiexec\n{prefix}/bin\n")


if __name__ == "__main__":
    unittest.main()
