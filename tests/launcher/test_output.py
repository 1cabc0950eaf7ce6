"""stdin, stdout and stderr."""
import random
import resource
import subprocess
import sys
import time
import unittest
from signal import SIGPIPE, SIGTERM

from installation import MPIEXEC, TIME_LIMIT
from launching import RANK, LauncherCase, mpiexec, shell

# Writes the file named after its rank, cut at random places.
WRITER = """
import os, random
rank = os.environ["WEFT_JOB_RANK"]
random.seed(rank)
with open(rank, "rb") as file:
    while piece := file.read(random.choice((1, 50, 3000, 100000))):
        os.write(1 + int(rank) % 2, piece)
"""


class Output(LauncherCase):
    def test_lines_stay_whole_and_in_order(self):
        lengths = random.Random(1).choices((0, 1, 80, 4096, 65535, 65536, 200000), (9, 9, 90, 9, 1, 1, 1), k=300)
        lines = [[f"{rank} {i} " + "abcd"[rank] * length for i, length in enumerate(lengths)] for rank in range(4)]
        for rank in range(4):
            (self.folder / str(rank)).write_text("".join(f"{line}\n" for line in lines[rank]))
        for flags, tag in ([], ""), (["--tag-output"], "[{}] "):
            seen = self.output_of(MPIEXEC, *flags, "-n", 4, sys.executable, "-c", WRITER, cwd=self.folder,
                                  stderr=subprocess.STDOUT).splitlines()
            self.assertEqual(len(seen), 4 * len(lengths))
            for rank in range(4):
                wanted = [tag.format(rank) + line for line in lines[rank]]
                self.assertTrue([line for line in seen if line.startswith(f"{tag.format(rank)}{rank} ")] == wanted)

    def test_pause_within_a_line(self):
        self.assertEqual(self.lines_of("-n", 3, *shell("printf a; sleep 0.3; echo b")), ["ab"] * 3)

    def test_streams_stay_apart(self):
        result = mpiexec("-n", 2, *shell("echo out; echo err >&2"))
        self.assertEqual((result.stdout, result.stderr), ("out\n" * 2, "err\n" * 2))

    def test_unfinished_last_lines(self):
        self.assertEqual(self.output_of(MPIEXEC, "-n", 2, "printf", "a"), "aa")
        self.assertEqual(self.lines_of("--tag-output", "-n", 2, "printf", "a"), ["[0] a", "[1] a"])
        self.assertRegex(mpiexec(*shell("printf oops >&2; exit 1")).stderr, r"^oops\nweft: rank 0")

    def test_binary_input_reaches_rank_0_and_comes_back(self):
        data = random.Random(2).randbytes(3 << 20)
        self.assertTrue(self.output_of(MPIEXEC, "-n", 3, "cat", input=data, text=False) == data)

    def test_printf_and_prompts_appear_while_the_rank_waits(self):
        job = self.start(RANK, "init", "print=hello", "system=printf 'name? '", "read", "finalize")
        self.assertEqual(self.read_until(job.stdout, b"name? "), b"hello\nname? ")
        job.communicate(b"x", TIME_LIMIT)
        self.assertEqual(job.returncode, 0)

    def test_prompt_does_not_silence_other_ranks(self):
        job = self.start(*shell("printf 'name? '; read name"), ":", *shell("sleep 0.2; echo news"))
        self.read_until(job.stdout, b"news\n")

    def test_an_unfinished_line_does_not_hold_up_other_ranks(self):
        """Rank 0 ends its line only after rank 1 has written far more than a pipe holds."""
        for flags in [], ["--split-nodes", 2]:
            folder = self.folder / str(len(flags))
            folder.mkdir()
            job = self.start(*flags, *shell("printf dots; until [ -e written ]; do sleep 0.01; done; echo end"), ":",
                             *shell("until [ -e go ]; do sleep 0.01; done; seq 200000; : > written"), cwd=folder)
            self.assertEqual(self.read_until(job.stdout, b"dots"), b"dots")
            (folder / "go").touch()
            lines = job.communicate(timeout=TIME_LIMIT)[0].decode().splitlines()
            self.assertTrue(lines == ["end", *map(str, range(1, 200001))])

    def test_ranks_that_take_turns_without_newlines_lose_nothing(self):
        """Each writes more than the launcher holds back, while the other's line is unfinished."""
        turns = [word for _ in range(3) for rank, letter in enumerate("ab")
                 for word in (f"{rank}:system=head -c 5000000 /dev/zero | tr '\\0' {letter}", "barrier")]
        seen = self.output_of(MPIEXEC, "-n", 2, RANK, "init", *turns, "finalize")
        self.assertEqual((seen.count("a"), seen.count("b"), len(seen)), (15000000, 15000000, 30000000))

    def test_helper_finishes_after_its_rank(self):
        self.assertEqual(self.lines_of(*shell("(sleep 0.05; echo late) &")), ["late"])

    def test_busy_helper_finishes_after_its_rank(self):
        work = "import time; end = time.monotonic() + 0.8\nwhile time.monotonic() < end: pass\nprint('late')"
        self.assertEqual(self.lines_of(*shell('("$1" -c "$2" | cat) &'), sys.executable, work), ["late"])

    def test_slow_reader_and_endless_line_need_little_memory(self):
        size, memory = 64 << 20, 32 << 20
        job = self.start("-n", 2, "head", "-c", size, "/dev/zero",
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (memory, memory)))
        time.sleep(0.2)
        self.assertEqual(sum(map(len, iter(lambda: job.stdout.read(1 << 20), b""))), 2 * size)
        self.assertEqual(job.wait(TIME_LIMIT), 0)

    def test_stalled_reader_does_not_keep_the_job_alive(self):
        job = self.start("--grace", 0, "-n", 2, "yes")
        self.read_until(job.stdout, b"y")
        time.sleep(0.05)
        job.terminate()
        self.assertEqual(job.wait(TIME_LIMIT), 128 + SIGTERM)

    def test_reader_leaves(self):
        job = self.start("-n", 2, "yes")
        job.stdout.close()
        self.assertEqual((job.wait(TIME_LIMIT), job.stderr.read()), (128 + SIGPIPE, b""))

    def test_full_disk(self):
        with open("/dev/full", "w") as full:
            self.assert_fails(mpiexec("echo", "lost", stdout=full), 1, "cannot write .*No space")


if __name__ == "__main__":
    unittest.main()
