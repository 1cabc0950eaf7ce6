"""Mapping, ranking and binding, on made-up topologies. A placement lists each rank's cores, or its CPUs."""
import os
import re
import unittest

from installation import MPIEXEC
from launching import RANK, HostsCase

# What Open MPI 5.0.11 prints for hwloc's "package:2 numa:2 l3:1 core:2 pu:2".
OPEN_MPI_CORES = {
    "-n 4 --bind-to core": "0 1 2 3",
    "-n 4 --bind-to package": "0-3 0-3 4-7 4-7",
    "-n 2 --bind-to socket": "0-3 4-7",
    "-n 5 --bind-to numa": "0-1 0-1 2-3 4-5 6-7",
    "-n 4 --map-by package": "0-3 0-3 4-7 4-7",
    "-n 4 --map-by core": "0 1 2 3",
    "-n 5 --map-by numa --bind-to core": "0 1 2 4 6",
    "-n 4 --map-by package --bind-to numa": "0-1 0-1 4-5 4-5",
    "-n 5 --map-by package:PE=1": "0 1 2 4 5",
    "-n 3 --map-by slot:PE=2": "0-1 2-3 4-5",
    "-n 3 --map-by package:PE=2": "0-1 2-3 4-5",
    "-n 3 --cpus-per-proc 2": "0-1 2-3 4-5",
    "-n 3 --use-hwthread-cpus --bind-to core": "0 1 2",
    "--map-by ppr:2:package": "0-3 0-3 4-7 4-7",
    "--map-by ppr:2:package:PE=2": "0-1 2-3 4-5 6-7",
    "-n 3 --map-by ppr:2:package --bind-to core": "0 1 4",
    "--map-by ppr:2:package --rank-by slot": "0-3 0-3 4-7 4-7",
    "-n 4 --npersocket 2": "0-3 0-3 4-7 4-7",
    "-n 4 --map-by package --rank-by slot --bind-to core": "0 4 1 5",
    "-n 4 --map-by package --rank-by span --bind-to core": "0 4 1 5",
    "-n 4 --map-by package --rank-by fill --bind-to core": "0 1 4 5",
    "-n 3 --map-by pe-list=2,3,6:ordered": "2 3 6",
    "-H a:4,b:4 -n 6 --map-by package --bind-to core": "a0 a1 a4 a5 b0 b4",
    "-H a:4,b:4 -n 6 --map-by package:span --bind-to core": "a0 a4 b0 b4 a1 a5",
    "-H a:4,b:4 -n 6 --map-by slot --rank-by node --bind-to core": "a0 b0 a1 b1 a2 a3",
    "-H a:4,b:4 -n 6 --map-by node --rank-by slot --bind-to core": "a0 a1 a2 b0 b1 b2",
    "-H a:4,b:4 -n 8 --map-by package --rank-by span --bind-to core": "a0 a4 b0 b4 a1 a5 b1 b5",
    "-H a:8,b:8 --map-by ppr:1:package": "a0-3 a4-7 b0-3 b4-7",
    "-H a:8,b:8 -n 6 --map-by slot:PE=2": "a0-1 a2-3 a4-5 a6-7 b0-1 b2-3",
}
# The same, with hardware threads turned into the kernel's numbers: core N has CPUs N and N + 8.
OPEN_MPI_CPUS = {
    "-n 2 --bind-to core": "0,8 1,9",
    "-n 4 --map-by hwthread": "0 8 1 9",
    "-n 3 --map-by slot:PE=3 --use-hwthread-cpus": "0-1,8 2,9-10 4-5,12",
}


def make_topology(folder, packages, numa_nodes, cores, threads):
    """Each count is within the one before. CPUs are numbered as on x86: all first threads, then all second ones."""
    all_cores = packages * numa_nodes * cores

    def put(path, first_core, count):
        path.parent.mkdir(parents=True, exist_ok=True)
        starts = range(first_core, threads * all_cores, all_cores)
        path.write_text(",".join(f"{start}-{start + count - 1}" for start in starts) + "\n")

    put(folder / "online", 0, all_cores)
    for core in range(all_cores):
        own = folder / f"cpu{core}"
        put(own / "topology/thread_siblings_list", core, 1)
        # A file is read only for the first CPU of its object.
        if core % cores == 0:
            put(own / f"node{core // cores}/cpulist", core, cores)
            put(own / "cache/index3/shared_cpu_list", core, cores)
        if core % (numa_nodes * cores) == 0:
            put(own / "topology/core_siblings_list", core, numa_nodes * cores)
    return folder


class Synthetic(HostsCase):
    def setUp(self):
        super().setUp()
        self.variables = {name: value for name, value in self.variables.items() if "OMP_" not in name}
        self.variables["WEFT_TOPOLOGY"] = str(make_topology(self.folder / "cpu", 2, 2, 2, 2))

    def placed(self, line, what="core", **variables):
        result = self.launch("--report-bindings", *line.split(), "true", variables=variables)
        self.assertEqual(result.returncode, 0, result.stderr)
        found = {}
        for report in result.stderr.splitlines():
            rank, host = re.fullmatch(r"weft: rank (\d+) \(\w+\) is .*?(?: \[host (\w+)\])?", report).groups("")
            found[int(rank)] = host + ("-" if "not bound" in report else re.search(rf"{what}s? ([-,\d]*\d)", report)[1])
        return " ".join(found[rank] for rank in range(len(found)))

    def check(self, placements, what="core"):
        for line, wanted in placements.items():
            with self.subTest(line):
                self.assertEqual(self.placed(line, what), wanted)

    def test_as_open_mpi(self):
        self.check(OPEN_MPI_CORES)
        self.check(OPEN_MPI_CPUS, "CPU")

    def test_what_open_mpi_5_refuses_or_lacks(self):
        self.check({"-n 2": "- -", "-n 2 --map-by node": "- -", "-n 2 --map-by package --bind-to none": "- -",
                    "-n 10 --bind-to core": "0 1 2 3 4 5 6 7 0 1", "-n 2 --map-by core:PE=3": "0-2 4-6",
                    "-n 5 --map-by core --bind-to package": "0-3 0-3 0-3 0-3 4-7", "-n 2 --bind-to l3cache": "0-1 2-3",
                    "-n 4 --map-by socket --rank-by core --bind-to core": "0 1 4 5",
                    "--map-by ppr:2:socket --rank-by socket --bind-to core": "0 4 1 5",
                    "-n 3 --cpu-set 2,3,6 --bind-to core": "2 3 6", "-n 2 --cpu-set 2,3,6": "2-3,6 2-3,6",
                    "-n 2 --cpu-set 3-6 --map-by package": "3 4-6", "-n 2 -bind-to core:2": "0-1 2-3",
                    "-n 3 --cpu-list 6,2 --bind-to cpu-list:ordered": "6 2 6", "-n 3 --bind-to share": "0-1 2-4 5-7",
                    "-n 3 --map-by slot:PE=4 --oversubscribe": "0-3 4-7 0-3",
                    "--map-by slot:PE=2 true : -n 2 --map-by slot:PE=1 true : --map-by slot": "0-1 2 3 -"})
        self.check({"-n 10 --bind-to hwthread": "0 1 2 3 4 5 6 7 8 9", "-n 4 -bind-to user:0+2,9,4-5": "0,2 9 4 5",
                    "-n 2 --use-hwthread-cpus --cpu-set 1-2 --bind-to hwthread": "8 1"}, "CPU")

    def test_impossible(self):
        for line, cause in {"-n 3 --map-by slot:PE=3": "3 ranks cannot have 3 cores each.*--oversubscribe",
                            "--map-by numa:PE=3": "within one numa", "--cpu-set 8": "no core 8",
                            "--cpu-set 2:0": "no package 2", "--cpu-set 1-": "not a list", "--map-by ppr:2": "ppr",
                            "--bind-to user:16": "CPU 16", "--bind-to socket:2": "PE=COUNT", "--rank-by x": "fill",
                            "--map-by core:PE=0": "PE needs", "--bind-to cpu-list": "--cpu-list",
                            "-n 9 --nooversubscribe": "8 slots", "--nolocal": "no host",
                            "--replicas 2 --rank-by node": "replicas"}.items():
            with self.subTest(line):
                result = self.launch(*line.split(), "echo", "ran")
                self.assert_fails(result, 2, cause)
                self.assertEqual(result.stdout, "")

    def test_host_unlike_this_machine(self):
        other = make_topology(self.folder / "other", 1, 1, 2, 1)
        os.symlink(self.variables["WEFT_TOPOLOGY"], self.folder / "link")
        agent = self.mock("agent", f'ln -sfn {other} {self.folder}/link; exec sh -c "$2"')
        result = self.launch("--launch-agent", agent, "-H", "a", "--map-by", "ppr:1:package", "true",
                             variables={"WEFT_TOPOLOGY": str(self.folder / "link")})
        self.assert_fails(result, 2, "this host has 1")

    def test_rankfile(self):
        path = self.file("ranks", "\ufeff# ours\r\nrank 1=b slot=1:0-2\r\n\trank 0 = +n0  slot = 0,2 # first\r\n\r\n"
                                  "rank 2=b slot=0:3;1:*")
        for option in f"--rankfile {path}", f"--map-by rankfile:file={path}":
            self.assertEqual(self.placed(f"-H a,b {option}"), "a0,2 b4-6 b3-7")
        self.assertEqual(self.placed(f"-H a -n 1 -rf {path} --use-hwthread-cpus", "CPU"), "a0-1")
        for text, cause in (("rank 1=a slot=0", "rank 0 has no line"), ("rank 0=a slot=0\n" * 2, "two lines"),
                            ("rank 0=a", "line 1: expected"), ("\nrank 0=a slot=1 2", "line 2: .*commas"),
                            ("rank 0=+n1 slot=0", "1 hosts"), ("rank 0=-a slot=0", "name"), ("", "no rank"),
                            ("rank 0=localhost slot=0:4", "no core 4")):
            self.assert_fails(self.launch("--rankfile", self.file("ranks", text), "true"), 2, cause)
        self.assert_fails(self.launch("-n", 2, "--rankfile", path, "true"), 2, "rank 1 has no line")

    def test_openmp(self):
        for name, value in (("OMP_PROC_BIND", "true"), ("OMP_PROC_BIND", "spread,close"), ("OMP_PLACES", "cores"),
                            ("KMP_AFFINITY", "granularity=fine,compact"), ("GOMP_CPU_AFFINITY", "0-15")):
            self.assertEqual(self.placed("-n 2", **{name: value}), "0-3 4-7")
        self.assertEqual(self.placed("-n 2", OMP_PROC_BIND="FALSE", OMP_PLACES="cores"), "- -")
        self.assertEqual(self.placed("-n 2", OMP_NUM_THREADS="4", KMP_AFFINITY="disabled"), "- -")
        self.assertEqual(self.placed("-n 2 env OMP_PLACES=threads"), "0-3 4-7")
        self.assertEqual(self.placed("-env OMP_PLACES {7} true : -env OMP_PLACES {0}"), "- -")
        self.variables["OMP_PROC_BIND"] = "close"
        self.check({"-n 1": "-", "-n 2 --bind-to none": "- -", "-n 2 --bind-to core": "0 1",
                    "-n 2 --cpu-set 2-5": "2-3 4-5", "-H a:2,b": "a0-3 a4-7 b-",
                    "-env OMP_NUM_THREADS 2 true : -n 2 -env OMP_NUM_THREADS 3": "0-1 2-4 5-7"})
        self.assertEqual(sorted(map(int, self.placed("-n 16", "CPU").split())), list(range(16)))

    def test_variables_of_peers(self):
        for name, value, wanted in (
                ("OMPI_MCA_hwloc_base_binding_policy", "numa", "0-1 2-3"), ("HYDRA_BINDING", "socket", "0-3 4-7"),
                ("PRTE_MCA_rmaps_default_mapping_policy", "slot:PE=3", "0-2 4-6"), ("I_MPI_PIN_DOMAIN", "4", "0-1 2-3"),
                ("I_MPI_PIN_DOMAIN", "omp", "0-3 4-7"), ("I_MPI_PIN_DOMAIN", "core", "0 1"),
                ("I_MPI_PIN_PROCESSOR_LIST", "5,3", "5 3")):
            self.assertEqual(self.placed("-n 2", **{name: value}), wanted)
            self.assertEqual(self.placed(f"-n 2 -genv {name} {value}"), wanted)
            self.assertEqual(self.placed("-n 2 --bind-to none", **{name: value}), "- -")
            self.assertEqual(self.placed("-n 2", WEFT_JOB_RANK="0", **{name: value}), "- -")
        self.assertEqual(self.placed("-n 2", I_MPI_PIN="off", I_MPI_PIN_DOMAIN="core"), "- -")
        self.assertEqual(self.placed("-n 2 --mca rmaps_base_mapping_policy numa"), "0-1 2-3")
        self.assertEqual(self.placed("", I_MPI_PERHOST="allcores"), "0 1 2 3 4 5 6 7")
        self.assert_fails(self.launch("true", variables={"I_MPI_PIN_DOMAIN": "[55,aa]"}), 0, "warning: I_MPI_PIN")

    def test_more_cpus_than_a_cpu_set_holds(self):
        self.variables["WEFT_TOPOLOGY"] = str(make_topology(self.folder / "large", 4, 1, 80, 4))
        self.assertEqual(self.placed("--map-by ppr:1:package:PE=2", "CPU").split()[3],
                         "240-241,560-561,880-881,1200-1201")
        self.assertEqual(self.placed("--bind-to user:1279", "CPU"), "1279")


class ThisMachine(HostsCase):
    def cpus_of(self, *arguments, **options):
        lines = self.lines_of("-l", *arguments, RANK, "init", "cpus", "finalize", **options)
        return [set(map(int, line.split()[1:])) for line in lines]

    def test_within_the_inherited_mask(self):
        last = max(os.sched_getaffinity(0))
        for line in "--bind-to core", "--map-by package", "--bind-to share", "--cpu-set 0", "--bind-to numa":
            found = self.cpus_of("-n", 2, *line.split(), preexec_fn=lambda: os.sched_setaffinity(0, {last}))
            self.assertEqual(found, [{last}] * 2)

    def test_shares_divide_the_machine(self):
        allowed = os.sched_getaffinity(0)
        for hosts in (), ("--split-nodes", 2):
            one, other = self.cpus_of(*hosts, "-n", 2, variables={"OMP_PROC_BIND": "true"})
            self.assertEqual((one | other, one & other), (allowed, allowed if len(allowed) == 1 else set()))

    def test_report(self):
        self.assertRegex(self.output_of("sh", "-c", f"{MPIEXEC} --display-map --bind-to hwthread true 2>&1"),
                         r"^weft: rank 0 \(true\) is bound to package 0, core 0, CPU \d+\n$")


if __name__ == "__main__":
    unittest.main()
