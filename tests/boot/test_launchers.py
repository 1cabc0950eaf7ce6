"""Jobs on one node under Hydra, and environments that show a launcher which is not there."""
import shlex
import socket
import sys
import unittest

from external import RANK, WORKER, column, records
from installation import MPIEXEC, Case, run

HYDRA = ("mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1")
ALONE = f"{RANK} init place finalize"
SLURM_JOB = {"SLURM_JOB_ID": "5", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
SLURM_STEP = {**SLURM_JOB, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}
NO_PMIX = {"PMIX_NAMESPACE": "slurm.pmix.5.0", "PMIX_RANK": "0", "WEFT_PMIX_LIBRARY": "/nowhere/libpmix.so"}


class UnderHydra(Case):
    def test_one_node_needs_no_other_library(self):
        for flags in (), ("-pmi-port",):
            lines = records(self.output_of(*HYDRA, *flags, "-usize", 9, "-n", 1, WORKER, ":", "-n", 2, WORKER))
            self.assertEqual({name: column(lines, name) for name in lines[0]},
                             {"rank": [0, 1, 2], "size": [3] * 3, "leader": [0] * 3, "app": [0, 1, 1],
                              "universe": [9] * 3, "network": [0] * 3, "pmix": [0] * 3})

    def test_ways_to_end_well(self):
        for deed in "sessions", "vanish":
            self.assertEqual(self.output_of(*HYDRA, "-n", 3, WORKER, deed), "")

    def test_an_abort_is_reported_once(self):
        self.assert_fails(run(*HYDRA, "-n", 4, RANK, "init", "abort=7"), 7, "ended the job with code 7")

    def test_an_exit_without_finalize_ends_the_job(self):
        self.assert_fails(run(*HYDRA, "-n", 2, RANK, "init", "1:exit=0", "barrier"), 1,
                          "rank 1 exited with status 0 without calling MPI_Finalize")

    def test_children_run_alone(self):
        # The second has the environment from before MPI_Init.
        stale = f"exec env -u WEFT_JOB_TAKEN $(grep -z ^PMI_ /proc/$PPID/environ | xargs -0) {ALONE}"
        for flags in (), ("-pmi-port",):
            for child in ALONE, stale:
                self.assertEqual(self.output_of(*HYDRA, *flags, "-n", 2, RANK, "init", f"1:system={child}", "finalize"),
                                 "0 of 1 in app 0\n")

    def test_a_rank_starts_a_job(self):
        for outer in HYDRA, (MPIEXEC,):
            for inner in HYDRA, (str(MPIEXEC),):
                job = f"0:system={shlex.join(inner)} -n 2 {ALONE} </dev/null"
                output = self.output_of(*outer, "-n", 2, RANK, "init", job, "finalize")
                self.assertEqual(sorted(output.splitlines()), ["0 of 2 in app 0", "1 of 2 in app 0"])

    def test_a_wrapper_closes_the_socket(self):
        wrapper = (sys.executable, "-Sc", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))")
        result = run(*HYDRA, "-n", 2, *wrapper, WORKER)
        self.assertEqual((result.returncode != 0, "rank=" in result.stdout), (True, False))
        self.assertRegex(result.stderr, r"(?s)its socket \(PMI_FD=\d+\) is not open.*-pmi-port")


class Environments(Case):
    def test_a_launcher_that_cannot_be_joined_is_an_error(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            port = f"127.0.0.1:{closed.getsockname()[1]}"
            for variables, complaint in (
                    (SLURM_STEP, "srun has started this program as 4 processes.*--mpi=pmi2.*WEFT_LAUNCHER=none"),
                    ({**SLURM_STEP, **NO_PMIX}, "a PMIx launcher has started this program, but.*libpmix"),
                    ({"PMI_FD": "99", "PMI_RANK": "1", "PMI_SIZE": "2"}, r"\(PMI_FD=99\) is not open"),
                    ({**SLURM_STEP, **NO_PMIX, "PMI_FD": "1", "PMI_SIZE": "2"}, r"\(PMI_FD=1\) is not open"),
                    ({"PMI_RANK": "1", "PMI_SIZE": "2"}, "as 2 processes .PMI_SIZE."),
                    ({"PMI_PORT": port, "PMI_ID": "0"}, f"PMI_PORT={port}: Connection refused"),
                    ({"PMI_PORT": "nonsense", "PMI_ID": "0"}, "it is not HOST:PORT"),
                    ({"WEFT_LAUNCHER": "pmi"}, "neither PMI_FD nor PMI_PORT"),
                    ({"WEFT_LAUNCHER": "pmix"}, "no launcher has set PMIX_NAMESPACE")):
                with self.subTest(complaint):
                    self.assert_fails(run(WORKER, variables=variables), 1, "(?s)" + complaint)

    def test_one_process_runs_alone(self):
        one_task = {**SLURM_STEP, "SLURM_STEP_NUM_TASKS": "1"}
        for variables in (SLURM_JOB, one_task, {**one_task, **NO_PMIX}, {**SLURM_STEP, "WEFT_LAUNCHER": "none"},
                          {**SLURM_STEP, "PMI_FD": "99", "PMI_RANK": "0", "PMI_SIZE": "1"}):
            self.assertEqual(column(records(self.output_of(WORKER, variables=variables)), "size"), [1])

    def test_mpiexec_wins_inside_a_step(self):
        output = self.output_of(MPIEXEC, "-n", 2, RANK, "init", "place", f"0:system={ALONE}", "finalize",
                                variables={**SLURM_STEP, **NO_PMIX})
        self.assertEqual(sorted(output.splitlines()), ["0 of 1 in app 0", "0 of 2 in app 0", "1 of 2 in app 0"])


if __name__ == "__main__":
    unittest.main()
