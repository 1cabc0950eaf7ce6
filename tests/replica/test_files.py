"""Files, clocks and random bytes under replicas. Most programs here use no MPI, since none of this depends on it.

mpiexec warns if replicas print different things, so a silent stderr shows that they have agreed.
"""
import os
import shutil
import sys
import unittest

import faults_files as faults
from faults_replicas import QUICK
from installation import BUILD, MPIEXEC, SOURCE, run

TWO = ["--timeout", 40, "--replicas", 2]
# Replica 1 starts late, and so looks at files that have changed since. Replica 0 may die.
PYTHON_START = """
import os, select, signal, time
replica = os.environ.get("WEFT_JOB_REPLICA")
def die():
    if replica == "0":
        os.kill(os.getpid(), signal.SIGKILL)
if replica == "1":
    select.select([], [], [], 0.1)
"""
PYTHON_FILES = """
import fcntl, mmap, shutil, sqlite3, subprocess, tempfile, threading
os.umask(0o002)
os.makedirs("a/b")
for step in range(6):
    with open("log", "a") as log:
        fcntl.lockf(log, fcntl.LOCK_EX)
        print(step, sorted(os.listdir("a")), os.path.exists("state"), os.path.getsize("log"), file=log)
    with tempfile.TemporaryDirectory(dir="a") as scratch:
        shutil.copy2("log", scratch + "/log")
        os.replace(scratch + "/log", "state")
    with open("state", "rb") as state, mmap.mmap(state.fileno(), 0, prot=mmap.PROT_READ) as view:
        with open("a/b/views", "ab") as views:
            os.writev(views.fileno(), [view[:], b"", b"|"])
    with sqlite3.connect("table") as table:
        table.execute("create table if not exists t (x)")
        table.execute("insert into t values (?)", (step,))
    os.mkdir(f"new.{os.getpid()}")
    with open(f"new.{os.getpid()}/part", "w") as part:
        part.write("part")
        if step == 4:
            die()
    os.rename(f"new.{os.getpid()}", f"done.{step}")
def write(name):
    for line in range(20):
        with open(name, "a") as file:
            print(line, file=file)
threads = [threading.Thread(target=write, args=(f"thread{i}",)) for i in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
os.symlink("log", "link"), os.link("state", "twin"), os.truncate("twin", 7), os.chmod("twin", 0o604)
os.utime("log", ns=(5, 7))
assert os.stat("link").st_mtime_ns == 7 and os.readlink("link") == "log"
subprocess.run("tar cf - b | tar xf - -C ../done.0; wc -l < ../log > /dev/stdout", shell=True, cwd="a",
               stdout=open("count", "w"), check=True)
"""
PYTHON_CHANCE = """
import datetime, random, secrets, tempfile, threading, uuid
seen = {}
def look(name):
    for _ in range(200):
        sum(range(3000))  # so that threads contend for Python's lock, which reads the clock
    threading.Event().wait(0.001), time.sleep(0.001)
    seen[name] = os.urandom(4), time.monotonic(), time.perf_counter()
threads = [threading.Thread(target=look, args=(i,)) for i in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(sorted(seen.items()), hash("text"), list({"a", "b", "c", "d"}), random.random(), secrets.token_hex(),
      uuid.uuid4(), tempfile.mktemp(), time.time(), time.process_time(), os.times(), datetime.datetime.now(),
      open("/dev/urandom", "rb").read(4))
"""
SHELL = """
[ "$WEFT_JOB_REPLICA" != 1 ] || sleep 0.3
mkdir out; cd out
for i in 1 2 3 4 5 6 7 8 9; do echo $i | cat | cat >> log; cp log next; mv next state; done
printf '#!/bin/sh\\necho run >> ran' > script; chmod +x script; ./script; rm script
for tool in true false; do cp /bin/$tool tool; ./tool && echo $tool >> ran; done
exec 3> open; echo a >&3; mv open moved; echo b >&3; echo c >> /proc/self/cwd/moved
"""


def python(script):
    return [sys.executable, "-S", "-B", "-c", PYTHON_START + script]


class Files(faults.FileCase):
    def replicated(self, *command, **options):
        return run(MPIEXEC, *TWO, *command, cwd=self.folder, **options)

    def compare(self, *command, has_death=False):
        plain, replicated = self.folder / "plain", self.folder / "replicated"
        plain.mkdir(), replicated.mkdir()
        self.output_of(MPIEXEC, *command, cwd=plain)
        result = run(MPIEXEC, *TWO, *command, cwd=replicated)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"^weft: replica 0 .* goes on with 1 replica\n$" if has_death else "^$")
        self.assert_same_files(replicated, plain)

    def test_random_deaths(self):
        for seed in 1, 2:
            self.leave_same_files(faults.draw(seed))

    def test_python(self):
        self.compare("-n", 1, *python(PYTHON_FILES), has_death=True)

    def test_ranks_race_to_cache_a_python_module(self):
        (self.folder / "module.py").write_text("value = 1")
        self.output_of(MPIEXEC, *TWO, "-n", 2, sys.executable, "-E", "-S", "-c", "import module", cwd=self.folder)
        self.assertEqual([path.suffix for path in (self.folder / "__pycache__").iterdir()], [".pyc"])

    def test_shell(self):
        self.compare("-n", 1, "sh", "-ec", SHELL)

    @unittest.skipUnless((BUILD / "lib/libmpifort.so").exists(), "the Fortran binding is not built")
    def test_fortran(self):
        self.output_of(BUILD / "bin/mpifort", SOURCE / "tests/replica/results.f90", "-o", self.folder / "results")
        self.compare("-n", 2, self.folder / "results")

    @unittest.skipUnless(shutil.which("javac"), "there is no Java compiler")
    def test_java(self):
        self.output_of("javac", *[f"-J{flag}" for flag in QUICK], "-d", self.folder,
                       SOURCE / "tests/replica/Results.java")
        self.compare("-n", 1, "java", *QUICK, "-cp", self.folder, "Results", has_death=True)

    def test_chance_agrees_among_replicas_only(self):
        lines = self.output_of(MPIEXEC, *TWO, "-n", 2, *python(PYTHON_CHANCE)).splitlines()
        self.assertEqual(len(set(lines)), 2)

    def test_signals_interrupt_waits_but_not_files(self):
        self.compare("-n", 1, *python("""
import ctypes
libc = ctypes.CDLL(None)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
fd = os.open("file", os.O_WRONLY | os.O_CREAT)
assert all(libc.write(fd, b"x", 1) == 1 for _ in range(500))
assert libc.read(os.pipe()[0], ctypes.create_string_buffer(1), 1) == -1
signal.setitimer(signal.ITIMER_REAL, 0)
"""))

    def test_what_cannot_be_shared_ends_the_job(self):
        (self.folder / "data").write_text("before")
        os.mkfifo(self.folder / "pipe")
        for script, pattern in [("import mmap; f = open('data', 'r+b'); mmap.mmap(f.fileno(), 0)[:1] = b'x'",
                                 f"cannot mmap {self.folder}/data: it is open for writing"),
                                ("open('pipe', 'w')", f"cannot open {self.folder}/pipe: it is a named pipe"),
                                ("os.mkfifo('new')", f"cannot mknod {self.folder}/new")]:
            self.assert_fails(self.replicated("-n", 1, *python(script)), 1, pattern)
        with open(self.folder / "data", "a") as data:
            result = self.replicated("-n", 1, *python(f"os.write({data.fileno()}, b'x')"), pass_fds=[data.fileno()])
        self.assert_fails(result, 1, "cannot write the file that mpiexec was given as descriptor")
        self.assertEqual((self.folder / "data").read_text(), "before")

    def test_differing_data_leaves_one_version(self):
        script = "f = open('data', 'wb', 0); [f.write(replica.encode() * (3 + int(replica))) for _ in range(9)]"
        self.assert_fails(self.replicated("-n", 1, *python(script)), 0, "written different data to .*/data")
        self.assertIn((self.folder / "data").read_text(), ["0" * 27, "1" * 36])

    def test_versions_that_cannot_be_joined(self):
        script = """
f = open("data", "wb", 0)
while replica == "1" and not os.path.getsize("data"):
    pass
f.write(b"9 abc" if replica == "0" else OTHER), die(), f.write(b"rest")"""
        for other in b"10 abc", b"10 ab":
            result = self.replicated("-n", 1, *python(script.replace("OTHER", repr(other))))
            self.assertEqual((result.returncode, (self.folder / "data").read_text()), (1, "9 abc"), result.stderr)
            self.assertIn("cannot go on writing", result.stderr)

    def test_a_process_that_outlasts_its_rank(self):
        script = '([ $WEFT_JOB_REPLICA = 0 ] || sleep 0.1; echo late >> log) & [ $WEFT_JOB_REPLICA = 1 ] || sleep 0.3'
        self.output_of(MPIEXEC, *TWO, "-n", 1, "sh", "-c", script, cwd=self.folder)
        self.assertEqual((self.folder / "log").read_text(), "late\n")

    def test_divergence_names_the_process_id(self):
        result = self.replicated("-n", 1, BUILD / "tests/replica.behaviour", "seeded_by_pid")
        self.assertRegex(result.stderr, "diverged[^$]*likely cause is the process id, which the program has asked for")

    def test_names_that_differ_get_a_warning(self):
        self.assert_fails(self.replicated("-n", 1, "sh", "-c", "echo > log.$$"), 0, "left files with different names")

    def test_two_of_three_replicas_have_the_same_temporary_name(self):
        script = """name=$((WEFT_JOB_REPLICA > 0)); sleep 0.$WEFT_JOB_REPLICA
                    for i in 1 2 3; do echo $i > next.$name; mv -T next.$name state; done"""
        self.output_of(MPIEXEC, "--replicas", 3, "-n", 1, "sh", "-ec", script, cwd=self.folder)
        self.assertEqual({path.name: path.read_text() for path in self.folder.iterdir()}, {"state": "3\n"})

    def test_one_file_cannot_take_names_that_differ(self):
        """The replica that lags would move the new file away, and a dead one's would be removed."""
        (self.folder / "out").write_text("old")
        result = self.replicated("-n", 1, *python("os.rename('out', f'old.{replica}'); open('out', 'w')"))
        self.assert_fails(result, 1, f"cannot rename {self.folder}/out to .*: another replica")
        self.assertEqual([path.read_text() for path in self.folder.glob("old.*")], ["old"])

    def test_writing_to_a_file_that_has_lost_a_rename(self):
        script = "f = open(f'new.{replica}', 'wb', 0); os.rename(f.name, 'log'); f.write(b'rest')"
        self.assert_fails(self.replicated("-n", 1, *python(script)), 1, "cannot go on writing .*/new.[01]")

    def test_removed_files_do_not_use_up_descriptors(self):
        script = """
for step in range(150):
    with open(f"scratch.{replica}", "w") as file:
        os.remove(file.name)"""
        self.output_of("prlimit", "--nofile=128", MPIEXEC, *TWO, "-n", 1, *python(script), cwd=self.folder)

    def test_threads_open_one_file_in_either_order(self):
        self.compare("-n", 1, *python("""
import tempfile, threading
def work(part):
    fd = os.open("data", os.O_RDWR | os.O_CREAT)
    with tempfile.TemporaryFile() as scratch:
        scratch.write(b"%d" % part), scratch.seek(0)
        os.pwrite(fd, scratch.read(), part)
    seen[part] = os.pread(fd, 1, part)
    os.close(fd)
seen = [None, None]
threads = [threading.Thread(target=lambda part: (turns[part].acquire(), work(part)), args=(i,)) for i in range(2)]
turns = [threading.Semaphore(0) for _ in threads]
tempfile.gettempdir(), [thread.start() for thread in threads]
for part in (1, 0) if replica == "1" else (0, 1):
    turns[part].release(), threads[part].join()
with open("data", "wb") as data:
    data.write(b"later")
print(seen)"""))

    def test_programs_with_names_that_differ(self):
        self.compare("-n", 1, "sh", "-ec", "cp /bin/true tool.$$; ./tool.$$; rm tool.$$")

    def test_a_dead_replica_holds_no_lock(self):
        """Replica 0 of rank 0 has let go of the lock without closing it when the other dies."""
        result = self.replicated("-n", 2, *python("""
import fcntl
if os.environ["WEFT_JOB_RANK"] == "1":
    while not os.path.exists("taken"):
        time.sleep(0.02)
elif replica == "1":
    time.sleep(0.3), os.kill(os.getpid(), signal.SIGKILL)
fcntl.flock(os.open("lock", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX), open("taken", "w")
if os.environ["WEFT_JOB_RANK"] == "0":
    os.execv("/bin/true", ["true"])"""))
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_a_child_keeps_the_folder_that_it_was_started_in(self):
        self.compare("-n", 1, *python("""
import ctypes
top, libc = os.getcwd(), ctypes.PyDLL(None)
for name in "ab":
    os.mkdir(f"{top}/{name}"), os.chdir(f"{top}/{name}")
    if not libc._Fork():  # which runs no handlers, so the child makes no call at first
        libc.usleep(50000), os.mkdir(f"in.{name}"), os._exit(0)
os.wait(), os.wait()"""))

    def test_a_wrapper_stops_with_its_program(self):
        for step in -1, 3:
            result = self.replicated("-n", 1, "sh", "-c", f"mkdir {step + 1}; cd {step + 1}; "
                                     f"{faults.PROGRAM} 1 0:0:{step}:50; mv log.0 final")
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual((self.folder / f"{step + 1}/final").read_text().count("\n"), faults.STEPS + 2)

    def test_local_paths(self):
        for paths in f"/nowhere:{self.folder}/", "/":
            self.assertEqual(self.replicated("-n", 1, "sh", "-c", "echo >> log",
                                             variables={"WEFT_LOCAL_PATHS": paths}).returncode, 0)
        self.assertEqual((self.folder / "log").read_text(), "\n" * 4)

    def test_other_jobs_have_no_filter_and_no_library(self):
        look = ["sh", "-c", "grep Seccomp_filters /proc/self/status; echo $LD_PRELOAD"]
        self.assertEqual(self.output_of(MPIEXEC, "--with-ft", "ulfm", "-n", 1, *look), self.output_of(*look))


if __name__ == "__main__":
    unittest.main()
