"""Without --abi, a program for MPICH runs on MPICH, which mpiexec serves through PMI-1."""
import os
import pty
import random
import sys
import unittest

from installation import MPIEXEC, run
from prebuilt import FOR_WEFT, PrebuiltCase, places

INIT = b"cmd=init pmi_version=1 pmi_subversion=1\n"
FINALIZE = b"cmd=finalize\n"

# Sends its input in pieces of the given length, and prints the replies. It does not wait for one before the next.
CLIENT = """
import os, socket, sys
server, requests, step = socket.socket(fileno=int(os.environ["PMI_FD"])), sys.stdin.buffer.read(), int(sys.argv[1])
try:
    for at in range(0, len(requests), step):
        server.sendall(requests[at:at + step])
    server.shutdown(socket.SHUT_WR)
    sys.stdout.buffer.write(server.makefile("rb").read())
except ConnectionError:
    pass
"""


def converse(requests, step=65536):
    return run(MPIEXEC, sys.executable, "-IS", "-c", CLIENT, step, input=requests.decode("latin-1"),
               encoding="latin-1")


class RealLibrary(PrebuiltCase):
    def test_one_job(self):
        for size in 1, 3:
            self.assertEqual(self.lines_of("-n", size, self.for_mpich), places(size, "MPICH"))

    def test_several_programs_and_names(self):
        self.assertEqual(self.lines_of(self.for_mpich, "names", ":", self.for_mpich, "names"),
                         ["0 of 2 in app 0, sum 1, on MPICH", "1 of 2 in app 1, sum 1, on MPICH"] + ["harbour"] * 2)

    def test_hint_on_a_terminal(self):
        for program, hints in (self.for_mpich, 1), (FOR_WEFT, 0):
            screen, terminal = pty.openpty()
            with open(screen, "rb", buffering=0) as shown:
                self.assertEqual(run(MPIEXEC, "-n", 2, program, stderr=terminal).returncode, 0)
                os.write(terminal, b"end")
                os.close(terminal)
                text = b""
                while not text.endswith(b"end"):
                    text += shown.read(4096)
            self.assertRegex(text.decode(), rf"\A(weft: hint: .* --abi mpich would run it on Weft\r\n){{{hints}}}end\Z")

    def test_abort(self):
        self.assert_fails(run(MPIEXEC, "-n", 2, self.for_mpich, "abort"), 7, "rank 1 .* aborted the job with code 7")

    def test_rank_that_leaves_early(self):
        self.assert_fails(run(MPIEXEC, "-n", 2, self.for_mpich, "leave"), 1, "rank 1 .* without calling MPI_Finalize")
        self.assert_fails(run(MPIEXEC, self.for_mpich, ":", "true"), 1, "rank 1 .* without calling MPI_Init")

    def test_mixture_with_weft_in_either_order(self):
        late = "sh", "-c", 'sleep 0.2; exec "$0"'
        for first, second in ((), late), (late, ()):
            self.assert_fails(run(MPIEXEC, *first, FOR_WEFT, ":", *second, self.for_mpich), 1,
                              "rank 0 .* uses Weft, but rank 1 .* uses its own MPI library")

    def test_child_of_a_rank_runs_alone(self):
        self.assertEqual(self.lines_of("-n", 2, FOR_WEFT, "run", self.for_mpich),
                         places(1, "MPICH") * 2 + places(2, "Weft"))


class Protocol(PrebuiltCase):
    def replies(self, *requests, **options):
        result = converse(INIT + "".join(f"{request}\n" for request in requests).encode() + FINALIZE, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout.splitlines()[1:-1]

    def test_store_against_a_dictionary(self):
        generator, model, requests, expected = random.Random(9), {}, [], []
        for _ in range(100):
            key = generator.choice(["a", "b=c", "k" * 63, "k" * 64])
            value = generator.choice(["", "x", "x y=%s  z", "v" * 1023, "v" * 1024])
            if generator.random() < 0.5:
                fits = len(key) < 64 and len(value) < 1024
                model.update({key: value} if fits else {})
                requests.append(f"cmd=put  kvsname=any key={key} value={value}")
                expected.append("cmd=put_result " + ("rc=0 msg=success" if fits else "rc=1 msg=refused"))
            else:
                requests.append(f"cmd=get kvsname=any key={key} ")
                expected.append("cmd=get_result " +
                                (f"rc=0 msg=success value={model[key]}" if key in model else "rc=1 msg=no_such_key"))
        for step in 7, 65536:
            self.assertEqual(self.replies(*requests, step=step), expected)

    def test_requests_with_words_missing_or_out_of_turn(self):
        for reply in self.replies("cmd=put", "cmd=put key=a", "cmd=put value=a", "cmd=get", "cmd=lookup_name",
                                  "cmd=publish_name service=a", "cmd=publish_name port=a",
                                  "cmd=unpublish_name service=a", "cmd=lookup_name service=a"):
            self.assertIn("rc=1", reply)

    def test_spawn(self):
        """Debian's MPICH cannot spawn, so the request is spelt out."""
        script = self.folder / "child"
        script.write_text('#!/bin/bash\necho "cmd=get key=port" >&$PMI_FD; read -r -u $PMI_FD reply\n'
                          'echo "$PMI_RANK/$PMI_SIZE $PMI_SPAWNED $PWD [$1] ${reply##*=}"')
        script.chmod(0o700)
        common = "totspawns=2", f"execname={script}", "preput_key_0=port", "preput_val_0=harbour"
        requests = ("mcmd=spawn", "nprocs=1", *common, "arg1=a b;c=d", "info_key_0=wdir", "info_val_0=/", "endcmd",
                    "mcmd=spawn", "nprocs=2", *common, "info_key_0=host", "info_val_0=/", "endcmd", "cmd=get key=port")
        result = converse("".join(f"{request}\n" for request in requests).encode())
        self.assertEqual((result.returncode, sorted(result.stdout.splitlines())),
                         (0, ["0/3 1 / [a b;c=d] harbour", f"1/3 1 {os.getcwd()} [] harbour",
                              f"2/3 1 {os.getcwd()} [] harbour", "cmd=get_result rc=1 msg=no_such_key",
                              "cmd=spawn_result rc=0"]))
        self.assert_fails(converse(b"mcmd=spawn\nnprocs=2\nexecname=/absent\nendcmd\n"), 127, "cannot run /absent")

    def test_junk_ends_the_job(self):
        for requests, complaint in ((b"hello\n", "something other than a PMI request"),
                                    (b"\n", "something other than"),
                                    (b"cmd=get\0 key=a\n", "something other than"),
                                    (b"cmd=get" + b" a=b" * 8 + b"\n", "something other than"),
                                    (b"cmd=" + b"x" * 1000 + b"\n", "something other than"),
                                    (b"cmd=%n%s\n", "unknown PMI request '%n%s'"),
                                    (b"x" * 100000, "more than 2048 bytes"),
                                    (b"cmd=get_maxes\n" * 100000, "does not read the replies"),
                                    (b"mcmd=spawn\nnprocs=1\nendcmd\n", "spawn that is malformed"),
                                    (b"mcmd=spawn\nnprocs=-1\nexecname=true\nendcmd\n", "spawn that is malformed"),
                                    (b"mcmd=spawn\narg1=a\n", "spawn that is malformed"),
                                    (b"mcmd=spawn\npreput_val_0=a\n", "spawn that is malformed"),
                                    (b"mcmd=spawn\n" + (b"a=" + b"b" * 2000 + b"\n") * 600, "or too large"),
                                    (b"cmd=init pmi_version=2 pmi_subversion=0\n", "needs a later PMI")):
            self.assert_fails(converse(requests), 1, complaint)


if __name__ == "__main__":
    unittest.main()
