"""Jobs that go on when a process dies: exit statuses, and the input and output of replicas."""
import hashlib
import os
import random
import sys
import time
import unittest
from signal import SIGKILL, SIGPIPE

from installation import MPIEXEC, TIME_LIMIT
from launching import RANK, LauncherCase, mpiexec, shell, state_of

ULFM = "--with-ft", "ulfm"
# Writes the file "text", cut at random places. If a file is named after the replica, it dies after so many bytes.
WRITER = """
import os, random
replica = os.environ["WEFT_JOB_REPLICA"]
random.seed(replica)
end = int(open(replica).read()) if os.path.exists(replica) else None
text = open("text", "rb").read()[:end]
while text:
    text = text[os.write(1, text[:random.choice((1, 50, 3000, 100000))]):]
if end is not None:
    os.kill(os.getpid(), 9)
"""


def replicas(*scripts, flags=(), **options):
    """One rank, each of whose replicas runs a script of its own."""
    cases = "".join(f"{replica}) {script};;" for replica, script in enumerate(scripts))
    return mpiexec(*flags, "--replicas", len(scripts), *shell(f"case $WEFT_JOB_REPLICA in {cases} esac"), **options)


class Ulfm(LauncherCase):
    def test_survivors_decide_the_status(self):
        for flags in (), ("--split-nodes", 2):
            result = mpiexec(*flags, *ULFM, "-n", 3, RANK, "init", "1:raise=9", "finalize", "print=done")
            self.assert_fails(result, 0, "^weft: rank 1 .*SIGKILL.*the job goes on without it\n$")
            self.assertEqual(result.stdout, "done\n" * 2)

    def test_death_during_start_up(self):
        result = mpiexec("--split-nodes", 3, *ULFM, "-n", 2, RANK, "init", "finalize", ":", RANK, "raise=9")
        self.assert_fails(result, 0, "rank 2 .*goes on")

    def test_no_survivor(self):
        result = mpiexec(*ULFM, "-n", 2, RANK, "init", "raise=9")
        self.assertEqual(result.returncode, 128 + SIGKILL)
        self.assertIn("no rank is left", result.stderr)

    def test_abort_ends_all(self):
        self.assert_fails(mpiexec("--split-nodes", 2, *ULFM, RANK, "init", "1:abort=7", "hang"), 7, "MPI_Abort")

    def test_process_dies_with_its_wrapper(self):
        wrapped = shell('echo $$; "$0" init \'system=echo $PPID\' hang; :')
        job = self.start(*ULFM, RANK, "init", "read", "finalize", ":", *wrapped)
        wrapper, process = map(int, self.read_until(job.stdout, b"\n", 2).split())
        os.kill(wrapper, SIGKILL)
        self.read_until(job.stderr, b"goes on")
        self.assertEqual(state_of(process), "Z")
        job.communicate(b"x", TIME_LIMIT)
        self.assertEqual(job.returncode, 0)


class Replicas(LauncherCase):
    def test_output_appears_once_whenever_replicas_die(self):
        choices = random.Random(4)
        for _ in range(6):
            text = "".join("x" * length + f"{i}\n" for i, length in
                           enumerate(choices.choices((0, 80, 4096, 200000), (9, 90, 9, 1), k=200))) + "end"
            (self.folder / "text").write_text(text)
            victims = [self.folder / str(replica) for replica in choices.sample(range(3), choices.randint(0, 2))]
            for victim in victims:
                victim.write_text(str(choices.randrange(len(text))))
            result = mpiexec("--replicas", 3, sys.executable, "-S", "-c", WRITER, cwd=self.folder)
            self.assertTrue(result.stdout == text)
            self.assertEqual((result.returncode, [" goes on with " in line for line in result.stderr.splitlines()]),
                             (0, [True] * len(victims)), result.stderr)
            for victim in victims:
                victim.unlink()

    def test_what_only_a_dead_replica_wrote_is_not_shown(self):
        result = replicas("echo start; echo lost decision; kill -9 $$", "echo start; sleep 0.2; echo other")
        self.assert_fails(result, 0, "replica 0 of rank 0 .*SIGKILL.*goes on with 1 replica\n")
        self.assertEqual(result.stdout, "start\nother\n")

    def test_differences_get_one_warning(self):
        result = replicas("echo took 1 s; echo same; echo a", "echo took 1000 s; echo same; echo b; echo more")
        self.assert_fails(result, 0, "warning: the replicas of rank 0 have written different output")
        self.assertEqual(result.stdout, "took 1 s\nsame\na\nmore\n")

    def test_last_replica(self):
        result = replicas("kill -9 $$", "sleep 0.1; echo last words; exit 3")
        self.assertEqual((result.returncode, result.stdout), (3, "last words\n"))
        self.assertIn("rank 0 has lost its last replica, so the job ends", result.stderr)

    def test_host_is_lost(self):
        result = replicas("echo a; kill -9 $PPID; sleep 100", "echo a; sleep 0.1; echo b", flags=("--split-nodes", 2))
        self.assert_fails(result, 0, "^weft: lost host node0: .*goes on without its 1 process\n$")
        self.assertEqual(result.stdout, "a\nb\n")

    def test_prompt_and_answer(self):
        job = self.start("--replicas", 2, *shell("printf 'name? '; read name; echo hello $name"))
        self.assertEqual(self.read_until(job.stdout, b"? "), b"name? ")
        self.assertEqual(job.communicate(b"you\n", TIME_LIMIT), (b"hello you\n", b""))

    def test_input_reaches_all_but_a_replica_that_never_reads(self):
        data = random.Random(5).randbytes(20 << 20)
        result = replicas("md5sum", "exec sleep 100", "md5sum", input=data, text=False,
                          variables={"WEFT_HOST_TIMEOUT": "1"})
        self.assertEqual((result.returncode, result.stdout.decode()), (0, f"{hashlib.md5(data).hexdigest()}  -\n"))
        self.assertIn(b"replica 1 of rank 0 is 16 MiB behind", result.stderr)

    def test_slow_reader_loses_nothing(self):
        job = self.start("--replicas", 2, "seq", 100000)
        time.sleep(0.1)
        self.assertTrue(job.communicate(timeout=TIME_LIMIT) == (self.output_of("seq", 100000).encode(), b""))

    def test_reader_leaves(self):
        job = self.start("--replicas", 2, "yes")
        job.stdout.close()
        self.assertEqual((job.wait(TIME_LIMIT), job.stderr.read()), (128 + SIGPIPE, b""))

    def test_each_replica_knows_its_rank(self):
        programs = "true", ":", *shell("echo $WEFT_JOB_RANK")
        self.assertEqual(self.output_of(MPIEXEC, "--replicas", 2, "--tag-output", *programs), "[1] 1\n")


if __name__ == "__main__":
    unittest.main()
