"""The command line, and how ranks come to be in the job."""
import os
import re
import resource
import sys
import unittest

from installation import MPIEXEC, SOURCE, run
from launching import RANK, WHOLE_LIFE, LauncherCase, mpiexec, places, shell


class Options(LauncherCase):
    def test_spellings(self):
        for words in ["-n", 3], ["-np", 3], ["--np=3"], ["--oversubscribe", "--allow-run-as-root", "-n", 3, "--"]:
            self.assertEqual(self.lines_of(*words, RANK, *WHOLE_LIFE), places(3))
        self.assertEqual(self.output_of(MPIEXEC.with_name("mpirun"), "echo", "-n", "a  b", "", "$c"), "a  b  $c")

    def test_several_programs(self):
        self.assertEqual(self.lines_of("-n", 2, RANK, *WHOLE_LIFE, ":", RANK, *WHOLE_LIFE),
                         ["0 of 3 in app 0", "1 of 3 in app 0", "2 of 3 in app 1"])

    def test_colon_as_an_argument(self):
        self.assertEqual(self.lines_of("--words", 3, "--", "echo", ":", "x", ":", "--words=2", "echo", ":"),
                         [":", ": x"])

    def test_variables(self):
        show = shell('echo "$WEFT_JOB_RANK/$WEFT_JOB_SIZE $A $B $C $D"')
        self.assertEqual(self.lines_of("-env", "A", "own", "-genv", "A", "all", "-x", "B=b=b", "-x", "C", *show, ":",
                                       "-env", "D=d", *show, variables={"B": "old", "C": "c", "D": ""}),
                         ["0/2 own b=b c ", "1/2 all b=b c d"])

    def test_folders(self):
        (self.folder / "sub").mkdir()
        (self.folder / "where").write_text("#!/bin/sh\npwd\n")
        (self.folder / "where").chmod(0o700)
        self.assertEqual(self.lines_of("-wdir", "sub", "./where", ":", "where", cwd=self.folder),
                         [f"{self.folder}", f"{self.folder}/sub"])
        self.assert_fails(mpiexec("-n", 3, "-wdir", self.folder / "absent", "true"), 1, "in .*absent: No such")

    def test_binding(self):
        allowed = os.sched_getaffinity(0)
        program = "-n", len(allowed), RANK, "init", "cpus", "finalize"
        for line in self.lines_of(*program) + self.lines_of("--bind-to", "none", *program):
            self.assertEqual(set(map(int, line.split())), allowed)
        self.assertEqual(sorted(map(int, self.lines_of("--bind-to", "hwthread", *program))), sorted(allowed))

    def test_mistakes(self):
        for line, message in {"": "no program", "-n 2": "no program", "true :": "no program", "-n": "-n needs",
                              "-n 0 true": "not '0'", "-n 2x true": "not '2x'", "-n 99999999999 true": "from 1 to",
                              "-n 65536 true : true": "at most", "--fast true": "unknown option --fast",
                              "--timeout nan true": "seconds", "--bind-to rack true": "or none, not",
                              "-env A": "needs NAME VALUE", "-x =1 true": "name", "--tag-output=1 true": "no value",
                              "--words 2 true": "--words is 2", "--words 1 echo x": "--words is 1",
                              "-n 4 -x WEFT_KERNELS=sse true": "WEFT_KERNELS is 'sse'",
                              "true : -env WEFT_KERNELS sse true": "WEFT_KERNELS is 'sse'"}.items():
            self.assert_fails(mpiexec(*line.split()), 2, message)

    def test_misspelt_setting_is_reported_once(self):
        for launcher in [MPIEXEC, "-n", 3], []:
            result = run(*launcher, RANK, *WHOLE_LIFE, variables={"WEFT_KERNEL": "auto"})
            self.assert_fails(result, 0, "did you mean WEFT_KERNELS")

    def test_unusable_program_is_reported_once(self):
        self.assert_fails(mpiexec("-n", 2, "sleep", 100, ":", "-n", 8, "absent"), 127, "cannot run absent: No such")
        self.assert_fails(mpiexec("-n", 8, self.folder), 126, "Permission denied")

    def test_help_and_manual_agree(self):
        self.assertRegex(self.output_of(MPIEXEC, "--version"), r"Weft\) \d+\.\d+")
        options = re.findall(r"^  (-[\w-]+)", self.output_of(MPIEXEC, "--help"), re.MULTILINE)
        self.assertIn("--timeout", options)
        for option in options:
            self.assertIn(f"`{option}", (SOURCE / "docs/running.md").read_text())


class Joining(LauncherCase):
    def test_alone(self):
        self.assertEqual(self.output_of(RANK, *WHOLE_LIFE), "0 of 1 in app 0\n")

    def test_late_rank(self):
        self.assertEqual(self.lines_of("-n", 3, *shell('"$0" nap=$((WEFT_JOB_RANK * 30)) init place finalize')),
                         places(3))

    def test_wrapper_that_closes_or_reuses_descriptors(self):
        closing = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
        reusing = "import os, sys; [os.dup2(2, fd) for fd in range(3, 64)]; os.execv(sys.argv[1], sys.argv[1:])"
        for script in closing, reusing:
            self.assertEqual(self.lines_of("-n", 2, sys.executable, "-c", script, RANK, *WHOLE_LIFE), places(2))

    def test_valgrind_finds_nothing(self):
        valgrind = "valgrind", "-q", "--leak-check=full", "--show-leak-kinds=all", "--error-exitcode=9"
        self.assertEqual(self.lines_of("-n", 2, *valgrind, RANK, *WHOLE_LIFE), places(2))

    def test_children_have_no_place(self):
        child = f"'{RANK}' init place finalize"
        program = shell(f'"$0" init fork "0:system={child}" "1:system=WEFT_JOB=$WEFT_JOB {child}" place finalize')
        self.assertEqual(self.lines_of("-n", 2, *program), sorted(places(1) * 2 + places(2)))

    def test_wrapper_that_clears_the_environment(self):
        for hosts in (), ("--replicas", 2):
            for wrapper in ("env", "-i", RANK), ("env", "-i", *shell('"$0" "$@"; true')):
                self.assertEqual(self.lines_of(*hosts, "-n", 2, *wrapper, *WHOLE_LIFE), places(2))
        inside = shell('env -i "$0" init finalize; true')
        self.assert_fails(mpiexec("-n", 2, *inside), 1, "cleared environment")
        self.assertEqual(self.lines_of(*inside), [])
        self.assertEqual(self.lines_of("-n", 2, *inside, variables={"WEFT_LAUNCHER": "none"}), [])

    def test_programs_that_run_alone_on_purpose(self):
        alone = f"env -i '{RANK}' init place finalize"
        program = shell(f'{alone}; "$0" init "system={alone}" place finalize; {alone}')
        self.assertEqual(self.lines_of("-n", 2, *program), sorted(places(1) * 6 + places(2)))
        self.assertEqual(self.lines_of("-n", 2, "env", "-i", "WEFT_LAUNCHER=none", RANK, *WHOLE_LIFE), places(1) * 2)

    def test_nested_job(self):
        self.assertEqual(self.lines_of(MPIEXEC, "-n", 2, RANK, *WHOLE_LIFE), places(2))

    def test_second_program_in_one_place(self):
        result = mpiexec("-n", 2, *shell('"$0" init finalize; "$0" init finalize'))
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("has already run an MPI program", result.stderr)

    def test_job_that_has_ended(self):
        job = self.output_of(MPIEXEC, "printenv", "WEFT_JOB").strip()
        for value, message in (job, "cannot reach the mpiexec"), ("nonsense", "not as mpiexec set it"):
            result = run(RANK, *WHOLE_LIFE, variables={"WEFT_JOB": value, "WEFT_JOB_PLACE": "0"})
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(message, result.stderr)

    def test_descriptor_limits(self):
        def limit(soft, hard):
            return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}
        self.assertEqual(self.lines_of("-n", 100, *shell("ulimit -n"), **limit(64, 1024)), ["64"] * 100)
        self.assert_fails(mpiexec("-n", 100, "true", **limit(64, 64)), 1, "100 ranks need .*ulimit")

    def test_closed_standard_descriptors(self):
        self.output_of("sh", "-c", '"$@" <&- >&- 2>&-', "sh", MPIEXEC, "-n", 2, RANK, *WHOLE_LIFE)


if __name__ == "__main__":
    unittest.main()
