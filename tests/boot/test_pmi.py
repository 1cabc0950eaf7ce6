"""Joining through PMI-1, with a launcher that pretends to have several nodes or answers badly."""
import os
import random
import unittest

from external import RANK, WORKER, column, records
from installation import BUILD, Case
from mock_pmi import HANG_UP, MockLauncher

JOIN = BUILD / "tests/boot.unit_join"


def contact(address):
    return (len(address).to_bytes(4, "little") + address.encode().ljust(64, b"\0") + b"far".ljust(128, b"\0")).hex()


class Placement(Case):
    def lines(self, launcher, *command, **options):
        result = launcher.run(*command, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return records(result.stdout)

    def test_random_mappings_against_a_model(self):
        draw = random.Random(1).randint
        for _ in range(12):
            size, blocks = draw(2, 7), [(draw(0, 3), draw(1, 3), draw(1, 3)) for _ in range(draw(1, 3))]
            hosts = ([host for first, count, each in blocks for host in range(first, first + count)
                      for _ in range(each)] * size)[:size]
            mapping = "(vector," + ",".join(map(str, blocks)).replace(" ", "") + ")"
            nodes = list(dict.fromkeys(hosts))
            asked = range(size) if len(nodes) > 1 else ()
            with self.subTest(size=size, mapping=mapping):
                lines = self.lines(MockLauncher(size, mapping), JOIN, *asked)
                self.assertEqual(column(lines, "node"), [nodes.index(host) for host in hosts])
                self.assertEqual(column(lines, "place"), [hosts[:i].count(host) for i, host in enumerate(hosts)])
                self.assertEqual(column(lines, "places"), [hosts.count(host) for host in hosts])
                self.assertEqual(column(lines, "app"), [rank % 2 for rank in range(size)])
                self.assertEqual(len({line["shape"] for line in lines}), 1)
                for line in lines:
                    self.assertEqual([line[f"address{rank}"] for rank in asked], [f"at{rank}" for rank in asked])

    def test_ranks_find_each_other_without_a_mapping(self):
        for mapping, variables in ((None, {}), ("(matrix,1)", {}), ("(vector,(0,0,1))", {}),
                                   ("(vector,(0,3,1))", {"WEFT_PLACEMENT": "exchange"})):
            lines = self.lines(MockLauncher(3, mapping), JOIN, variables=variables)
            self.assertEqual((column(lines, "places"), column(lines, "universe")), ([3] * 3, [77] * 3))
        # More than fit in one value of the store.
        self.assertEqual(column(self.lines(MockLauncher(67), JOIN), "place"), list(range(67)))

    def test_each_job_has_its_own_secret_and_one_node_keeps_it(self):
        shapes = {self.lines(MockLauncher(2, "(vector,(0,2,1))"), JOIN)[0]["shape"][-32:] for _ in range(2)}
        self.assertEqual(len(shapes), 2)
        launcher = MockLauncher(2, "(vector,(0,1,2))")
        secret = self.lines(launcher, JOIN)[0]["shape"][-32:]
        self.assertNotIn(secret, "".join(launcher.store.values()))

    def test_requests_do_not_grow_with_the_job(self):
        counts = []
        for size in 4, 100000:
            launcher = MockLauncher(size, "(vector" + "".join(f",({n},1,2)" for n in range(size // 2)) + ")")
            launcher.store[f"weft-contact-{size - 1}"] = contact("far")
            lines = self.lines(launcher, JOIN, size - 1, ranks=(0, 1))
            self.assertEqual([(line["nodes"], line[f"address{size - 1}"]) for line in lines],
                             [(str(size // 2), "far")] * 2)
            # Whichever rank asks first does so for both.
            asks = [[words for words in launcher.requests[rank] if words.get("key") != f"weft-contact-{size - 1}"]
                    for rank in (0, 1)]
            counts.append(list(map(len, asks)))
            self.assertLessEqual(launcher.count(1, "get"), 3)
        self.assertEqual(counts[0], counts[1])

    def test_cores_are_counted_over_all_bindings(self):
        cpus = sorted(os.sched_getaffinity(0))[:2]
        usable = int(self.lines(MockLauncher(1), JOIN)[0]["cores"])
        for chosen in (cpus[0], cpus[0]), (cpus[0], cpus[-1]):
            wrappers = {rank: ("taskset", "-c", cpu) for rank, cpu in enumerate(chosen)}
            lines = self.lines(MockLauncher(2, "(vector,(0,1,2))"), JOIN, wrappers=wrappers)
            self.assertEqual(column(lines, "cores"), [min(usable, len(set(chosen)))] * 2)

    def test_mpi_across_nodes(self):
        loopback = {"WEFT_INTERFACE": "lo"}
        launcher = MockLauncher(4, "(vector,(0,2,1))", late_rank=0)
        lines = self.lines(launcher, WORKER, variables=loopback)
        self.assertFalse(launcher.was_interrupted)
        self.assertEqual((column(lines, "leader"), column(lines, "network")), ([0, 1, 0, 1], [1] * 4))
        launcher = MockLauncher(3, "(vector,(0,3,1))")
        self.lines(launcher, WORKER, "sessions", variables=loopback)
        self.assertEqual([launcher.count(rank, "finalize") for rank in range(3)], [1] * 3)

    def test_a_forked_child_leaves_the_launcher_alone(self):
        launcher = MockLauncher(2, "(vector,(0,1,2))")
        self.lines(launcher, RANK, "init", "fork", "barrier", "finalize")
        self.assertEqual([words["cmd"] for words in launcher.requests[0][-2:]], ["barrier_in", "finalize"])


class BadAnswers(Case):
    def test_each_is_named(self):
        get, mapping = "cmd=get kvsname=job key=weft", "cmd=get kvsname=job key=PMI"
        for request, reply, complaint in (
                ("cmd=init", HANG_UP, "has closed its PMI connection"),
                ("cmd=init", "HTTP/1.1 400 Bad Request", "something other than the PMI reply 'response_to_init'"),
                ("cmd=init", "cmd=response_to_init rc=-1 pmi_version=2", r"refused to speak PMI-1 \(rc=-1"),
                ("cmd=init", "x" * (17 << 20), "reply has no end"),
                ("cmd=get_maxes", "cmd=appnum", "the PMI reply 'appnum' instead of 'maxes'"),
                ("cmd=get_maxes", "cmd=maxes keylen_max=64 vallen_max=100", "must take keys of 48 bytes and values"),
                ("cmd=get_my_kvsname", "cmd=my_kvsname kvsname=" + "x" * 300, "has not named its PMI store"),
                ("cmd=put", "cmd=put_result rc=1 msg=full", r"refused to store a value \(rc=1 full"),
                ("cmd=barrier_in", HANG_UP, "has closed its PMI connection"),
                ("cmd=barrier_in", "cmd=barrier_out rc=1", "refused to let the ranks meet"),
                (get, "cmd=get_result rc=1", r"cannot give the 'shape' of rank 0 \(not found"),
                (get, "cmd=get_result rc=0 value=00ff", r"cannot give the 'shape' of rank 0 \(garbled"),
                (get, "cmd=get_result value=" + "00" * 36, "told rank 0 of 0 ranks on 0 nodes, but this rank of 2"),
                (mapping, "cmd=get_result value=(vector,(0,1,2))", "cannot give the 'socket' of rank 0")):
            with self.subTest(complaint):
                launcher = MockLauncher(2, "(vector,(0,2,1))", {request: reply})
                self.assert_fails(launcher.run(JOIN, ranks=[1]), 1, complaint)

    def test_a_leader_out_of_reach(self):
        launcher = MockLauncher(2, "(vector,(0,1,2))")
        launcher.store["weft-socket-0"] = (os.urandom(32) + b"box".ljust(128, b"\0")).hex()
        self.assert_fails(launcher.run(JOIN, ranks=[1]), 1,
                          "(?s)cannot share memory with rank 0 on box.*WEFT_PLACEMENT=exchange")
        self.assertEqual(launcher.requests[1][-1], {"cmd": "abort", "exitcode": "1"})

    def test_addresses_that_are_none(self):
        for stored, complaint in (None, "not found"), (contact(""), "no address"), ("ff" * 196, "no address"):
            launcher = MockLauncher(2, "(vector,(0,2,1))")
            launcher.store["weft-contact-1"] = stored
            self.assert_fails(launcher.run(JOIN, 1, ranks=[0]), 1, f"cannot learn the address of rank 1.*{complaint}")

    def test_limits(self):
        for size, rank, complaint in ((2, 2, "calls this process rank 2 of 2"),
                                      (1 << 21, 0, "the job has 2097152 ranks, but Weft allows at most 1048576"),
                                      (70000, 0, "this node has 70000 ranks, but Weft allows at most 65536")):
            self.assert_fails(MockLauncher(size, "(vector,(0,1,1))").run(JOIN, ranks=[rank]), 1, complaint)


if __name__ == "__main__":
    unittest.main()
