"""Jobs of several nodes on this machine: settings, waiting, flow control, faults, strangers and leaving."""
import contextlib
import os
import random
import re
import socket
import struct
import subprocess
from pathlib import Path

import scenarios
from installation import BUILD, MPIEXEC, TIME_LIMIT, Case
from mock_pmi import MockLauncher

SPLIT = ("--split-nodes", 2)
IMPATIENT = {"WEFT_HOST_TIMEOUT": "1"}
BUILTIN = {"WEFT_PROVIDER": "builtin"}
LIBFABRIC = {"WEFT_PROVIDER": "net,tcp"}
STRICT = {"LD_LIBRARY_PATH": str(BUILD / "tests/strict"), **LIBFABRIC}


def listening_sockets(pid):
    """The addresses, as /proc writes them, and ports on which a process accepts TCP connections."""
    own = set()
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(os.readlink(path))
    rows = [line.split() for table in Path(f"/proc/{pid}/net").glob("tcp*")
            for line in table.read_text().splitlines()[1:]]
    ends = [row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    return [(address, int(port, 16)) for address, port in ends]


class Network(scenarios.ScenarioCase):
    program = "net.scenarios"

    def test_one_node_does_not_load_libfabric(self):
        self.succeeds(2, "stay_home", variables={"WEFT_PROVIDER": "none at all"})

    def test_the_builtin_provider_does_not_either(self):
        self.succeeds(2, "stay_home", flags=SPLIT, variables=BUILTIN)

    def test_bad_settings_list_what_exists(self):
        for name, value, pattern in (("WEFT_PROVIDER", "shm", r"(?s)no such provider.*providers:.* tcp"),
                                     ("WEFT_INTERFACE", "eth99", r"(?s)no such interface.* lo \(127.0.0.1\)")):
            result = self.job(2, "talk", flags=SPLIT, variables={name: value})
            self.assertNotEqual(result.returncode, 0)
            self.assertRegex(result.stderr, f'on host node[01]: {name} is "{value}"')
            self.assertRegex(result.stderr, pattern)

    def test_the_log_shows_the_provider_and_the_algorithms(self):
        variables = {"WEFT_LOG": "net,coll", "WEFT_PROVIDER": "tcp"}
        result = self.job(2, "talk", flags=SPLIT, variables=variables)
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr, r"rank 0 net: provider tcp\S* on lo \(127.0.0.1\): chosen")
        self.assertRegex(result.stderr, r"rank 0 net: provider \S+ on lo: refused by WEFT_PROVIDER")
        self.assertRegex(result.stderr, r"rank 1 net: process \d+: connected")
        self.assertRegex(result.stderr, r"rank 1 coll: barrier on MPI_COMM_WORLD: dissemination over 2 ranks")

    def test_weft_info_lists_the_network(self):
        shown = self.output_of(BUILD / "bin/weft-info", variables={"WEFT_PROVIDER": "tcp", "WEFT_INTERFACE": "lo"})
        self.assertRegex(shown, r"Network: +tcp\S* on lo \(127.0.0.1\)\n  providers: builtin.* udp")
        self.assertRegex(shown, r"libfabric: \d")

    def test_a_provider_that_needs_a_prefix_is_not_used(self):
        result = self.job(2, "talk", flags=SPLIT, variables={**STRICT, "STRICT_FAULT": "prefix"})
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("providers: builtin\n", result.stderr)

    def test_extreme_limits_of_a_provider(self):
        for limits in ({"RECEIVES": "-1", "MESSAGE": "-1", "TAGS": "0xffffffff"},
                       {"RECEIVES": "0", "INJECT": "0", "KEY_BYTES": "1"}, {"RECEIVES": "3"},
                       {"RECEIVES": "1", "INJECT": "-1", "MESSAGE": "9000"}, {"MESSAGE": "1200", "TAGS": "3"}):
            with self.subTest(limits):
                self.succeeds(2, "exchange_all_sizes", flags=SPLIT,
                              variables={**STRICT, **{f"STRICT_{name}": value for name, value in limits.items()}})

    def test_a_provider_whose_messages_are_too_short(self):
        result = self.job(2, "talk", flags=SPLIT, variables={**STRICT, "STRICT_MESSAGE": "0"})
        self.assert_fails(result, 1, "cannot send frames")

    def test_the_provider_is_told_the_size_unless_the_user_has(self):
        self.succeeds(2, "keep_environment", flags=SPLIT, variables={**STRICT, "STRICT_PEERS": "64"})
        self.succeeds(2, "talk", flags=SPLIT, variables={**STRICT, "STRICT_PEERS": "7", "FI_UNIVERSE_SIZE": "7"})

    def test_slingshot_steps_use_the_network_of_their_job(self):
        for networks, chosen in ("10$WEFT_JOB_RANK,77", "77"), ("10", "10"):
            script = f'export SLINGSHOT_VNIS={networks}; exec "$0" talk'
            result = scenarios.run(MPIEXEC, *SPLIT, "-n", 2, "sh", "-c", script, self.path,
                                   variables={**STRICT, "STRICT_VNI": chosen})
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_long_addresses(self):
        variables = {**STRICT, "STRICT_FAULT": "long", "WEFT_PROVIDER": "tcp"}
        self.succeeds(2, "talk", flags=SPLIT, variables=variables)
        hydra = "mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1,127.0.0.2", "-localhost", "127.0.0.1"
        result = scenarios.run(*hydra, "-n", 2, self.path, "talk", variables={**variables, "WEFT_INTERFACE": "lo"})
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_a_verbs_endpoint_is_not_closed(self):
        self.succeeds(2, "talk", flags=SPLIT, variables={**STRICT, "STRICT_FAULT": "verbs", "WEFT_PROVIDER": "verbs"})

    def test_the_next_offer_is_tried(self):
        variables = {**STRICT, "STRICT_MESSAGE": "0", "WEFT_PROVIDER": "tcp,builtin"}
        result = self.job(2, "talk", flags=SPLIT, variables=variables)
        self.assertEqual(result.returncode, 0)
        self.assertEqual(len(re.findall(r"rank \d uses builtin on lo .*since .* cannot send frames", result.stderr)), 2)

    def test_one_node_that_falls_back_ends_the_job(self):
        script = '[ $WEFT_JOB_RANK = 0 ] && export STRICT_MESSAGE=0; exec "$0" talk'
        result = scenarios.run(MPIEXEC, *SPLIT, "-n", 2, "sh", "-c", script, self.path,
                               variables={**STRICT, "WEFT_PROVIDER": "tcp,builtin"})
        self.assertEqual(result.returncode, 1)
        self.assertIn("it has chosen another provider", result.stderr)
        self.assertIn("rank 0 uses builtin", result.stderr)

    def test_verbs_says_to_raise_the_limit_on_locked_memory(self):
        variables = {**STRICT, "STRICT_FAULT": "verbs", "WEFT_PROVIDER": "verbs", "STRICT_UNPRIVILEGED": "1"}
        result = scenarios.run(MPIEXEC, *SPLIT, "-n", 2, "prlimit", "--memlock=65536", self.path, "talk",
                               variables=variables)
        self.assert_fails(result, 1, "ulimit -l is 64; raise it")

    def test_an_old_kernel_keeps_registered_pages_from_children(self):
        result = scenarios.run(MPIEXEC, *SPLIT, "-n", 2, "setarch", "--uname-2.6", self.path, "talk",
                               variables={**STRICT, "STRICT_FORK_SAFE": "1"})
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_nodes_need_not_agree_on_rdma(self):
        script = '[ $WEFT_JOB_RANK = 0 ] && export WEFT_RDMA=on; exec "$0" exchange_all_sizes'
        result = scenarios.run(MPIEXEC, *SPLIT, "-n", 2, "sh", "-c", script, self.path, variables=LIBFABRIC)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_nodes_must_agree_on_the_provider(self):
        script = '[ $WEFT_JOB_RANK = 0 ] && export WEFT_PROVIDER=udp; exec "$0" talk'
        result = scenarios.run(MPIEXEC, *SPLIT, "-n", 2, "sh", "-c", script, self.path)
        self.assert_fails(result, 1, r"cannot reach rank \d on host node\d: it has chosen another provider")

    def test_the_process_keeps_its_signals_and_cores(self):
        self.succeeds(2, "keep_process", flags=SPLIT, variables=LIBFABRIC)

    def test_a_rank_that_computes_is_no_fault(self):
        self.succeeds(2, "outlast", flags=SPLIT, variables=IMPATIENT)

    def test_a_stopped_rank_is_no_fault(self):
        self.succeeds(2, "stop_a_rank", flags=SPLIT, variables=IMPATIENT)

    def test_a_stopped_rank_is_no_death(self):
        self.succeeds(2, "stop_a_rank", flags=(*SPLIT, "--with-ft", "ulfm"), variables={"WEFT_HOST_TIMEOUT": "0.8"})

    def test_waiting_without_a_descriptor(self):
        self.succeeds(2, "outlast", flags=SPLIT, variables={**IMPATIENT, **STRICT})

    def test_a_first_message_leaves_while_its_sender_computes(self):
        self.succeeds(4, "send_and_leave", flags=SPLIT, cwd=self.folder)

    def test_a_burst_leaves_while_its_sender_computes(self):
        self.succeeds(2, "burst_and_leave", flags=SPLIT, cwd=self.folder)

    def succeeds_on_both_drivers(self, scenario, variables):
        for driver in BUILTIN, LIBFABRIC:
            self.succeeds(2, scenario, flags=SPLIT, variables={**variables, **driver})

    def test_memory_is_bounded_under_a_flood(self):
        self.succeeds_on_both_drivers("flood", {"WEFT_UNEXPECTED_LIMIT": "4M"})

    def test_leaving_without_exit_handlers(self):
        self.succeeds_on_both_drivers("leave_abruptly", IMPATIENT)

    def test_leaving_a_session_early(self):
        self.succeeds_on_both_drivers("use_session", IMPATIENT)

    def with_fault(self, fault):
        return self.job(2, "talk", flags=SPLIT, variables={**IMPATIENT, **STRICT, "STRICT_FAULT": fault})

    def test_a_cut_between_two_ranks(self):
        self.assert_fails(self.with_fault("silence"), 1,
                          r"on host node. has lost its connection to rank (\d) on host node\1: no answer for 1 s")

    def test_one_lost_frame(self):
        self.assert_fails(self.with_fault("gap"), 1, r"has lost its connection to rank (\d) on host node\1")

    def test_a_lost_farewell_is_no_fault(self):
        result = self.with_fault("farewell")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_an_error_completion(self):
        self.assert_fails(self.with_fault("error"), 1, r"has lost its connection to rank (\d) on host node\1")

    def test_a_wrong_length(self):
        self.assert_fails(self.with_fault("length"), 1, r"rank 0 has had a damaged message .* from world rank 1")

    @contextlib.contextmanager
    def listener(self, flags, variables):
        """Gives the sockets of a job's rank 0. Afterwards the job must work as if nothing had happened."""
        with subprocess.Popen(list(map(str, [MPIEXEC, *flags, "-n", 2, self.path, "listen_a_while"])), text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              env={**os.environ, **variables}) as job:
            try:
                yield listening_sockets(int(job.stdout.readline()))
                self.assertEqual((job.communicate(timeout=TIME_LIMIT), job.returncode), (("", ""), 0))
            finally:
                job.kill()

    def test_one_node_does_not_listen(self):
        with self.listener((), {}) as sockets:
            self.assertEqual(sockets, [])

    def meet_strangers(self, provider):
        dice = random.Random(5)
        # The last starts as a request to connect does, and promises more than ever comes.
        junk = [b"", b"GET / HTTP/1.0\r\n\r\n", bytes(100), *(dice.randbytes(size) for size in (1, 31, 32, 70000)),
                struct.pack("!BBH28x", 3, 0, 8)]
        with contextlib.ExitStack() as connections, self.listener(SPLIT, {"WEFT_PROVIDER": provider}) as sockets:
            ((address, port),) = sockets
            self.assertEqual(struct.pack("=I", int(address, 16)), socket.inet_aton("127.0.0.1"))
            for data in junk:
                connection = connections.enter_context(socket.create_connection(("127.0.0.1", port)))
                with contextlib.suppress(ConnectionError):
                    connection.sendall(data)
            self.output_of(BUILD / "tests/net.stranger", provider, port)

    def test_strangers_on_the_builtin_provider(self):
        """Some never speak, and some claim to be the other rank without the secret."""
        dice = random.Random(6)
        with contextlib.ExitStack() as connections, self.listener(SPLIT, BUILTIN) as sockets:
            ((_, port),) = sockets
            for size in [0] * 200 + [1, 39]:
                connections.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(bytes(size))
            for data in bytes(40), dice.randbytes(40), dice.randbytes(70000):
                with socket.create_connection(("127.0.0.1", port)) as stranger, contextlib.suppress(ConnectionError):
                    stranger.sendall(data)
                    self.assertEqual(stranger.recv(1), b"")

    def test_a_range_of_ports(self):
        with self.listener(SPLIT, {**BUILTIN, "FI_TCP_PORT_LOW_RANGE": "21700",
                                   "FI_TCP_PORT_HIGH_RANGE": "21799"}) as sockets:
            self.assertIn(sockets[0][1], range(21700, 21800))
        for high, pattern in ("21800", "each rank needs a port from"), ("5", "at least"), ("x", "must be a port"):
            result = self.job(2, "talk", flags=SPLIT,
                              variables={**BUILTIN, "FI_TCP_PORT_LOW_RANGE": "21800", "FI_TCP_PORT_HIGH_RANGE": high})
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(pattern, result.stderr)

    def test_strangers_on_net(self):
        self.meet_strangers("net,tcp")

    def test_strangers_on_tcp(self):
        self.meet_strangers("tcp")


class Silence(Case):
    """No agent watches the ranks here, so they ask each other's kernels."""

    def run_on_two_nodes(self, scenario, **variables):
        return MockLauncher(2, "(vector,(0,2,1))").run(BUILD / "tests/net.scenarios", scenario,
                                                       variables={"WEFT_INTERFACE": "lo", **variables})

    def test_a_stopped_rank_is_no_fault(self):
        result = self.run_on_two_nodes("stop_a_rank", WEFT_HOST_TIMEOUT="1")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_a_death_does_not_wait_for_the_timeout(self):
        self.assertRegex(self.run_on_two_nodes("kill_a_rank").stderr, "lost its connection to rank 1.*has ended")


if __name__ == "__main__":
    scenarios.main()
