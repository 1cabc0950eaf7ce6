"""Collectives on a synthetic node of 2 sockets with 8 caches of 8 cores each."""
import unittest
from collections import namedtuple

from installation import BUILD, MPIEXEC, Case

RANKS, CACHES, SOCKETS = 128, 16, 2
KIB = 1024
Counts = namedtuple("Counts", "messages slots cache_reads cache_bytes numa_reads numa_bytes")


def make_topology(folder, sockets, caches, cores):
    """Each count is within the one before."""
    def put(path, first, count):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{first // count * count}-{first // count * count + count - 1}\n")

    put(folder / "online", 0, sockets * caches * cores)
    for cpu in range(sockets * caches * cores):
        own = folder / f"cpu{cpu}"
        put(own / "topology/thread_siblings_list", cpu, 1)
        put(own / "topology/core_siblings_list", cpu, caches * cores)
        put(own / f"node{cpu // (caches * cores)}/cpulist", cpu, caches * cores)
        put(own / "cache/index3/shared_cpu_list", cpu, cores)
    return {"WEFT_TOPOLOGY": str(folder)}


class LargeNode(Case):
    def test_paths_crossings_and_memory(self):
        variables = make_topology(self.folder, SOCKETS, CACHES // SOCKETS, RANKS // CACHES)
        output = self.output_of(MPIEXEC, "-n", RANKS, BUILD / "tests/coll.large_node", variables=variables)
        *lines, memory = output.splitlines()
        calls = {(name, int(form), int(size)): Counts(*map(int, rest))
                 for name, form, size, *rest in map(str.split, lines)}
        self.assertEqual(len(calls), 3 * 17 + 16)
        for call, counts in calls.items():
            self.assertTrue(counts.messages == 0 and counts.slots > 0, (call, counts))
        # The staging segments take 1 MiB. The areas and the queues of messages add a little.
        self.assertLess(int(memory) / RANKS, 1.25 * KIB * KIB)

        large = 320 * KIB
        for form in range(3):
            # 14 caches report to their socket, and all 16 read the sockets' results that are not their own.
            self.assertEqual(calls["Barrier", form, 0][2::2], (14 + 30, CACHES))
            self.assertEqual(calls["Allreduce", form, 8][2::2], (14 + 30, CACHES))
            self.assertEqual(calls["Bcast", form, 8][2::2], (CACHES - 1, SOCKETS - 1))
        self.assertEqual(calls["Bcast", 0, large][3::2], ((CACHES - 1) * large, (SOCKETS - 1) * large))
        # No allreduce can move less: each domain but one must send its result out, and get the whole one back.
        self.assertEqual(calls["Allreduce", 0, large][3::2], (2 * (CACHES - 1) * large, 2 * (SOCKETS - 1) * large))

    def test_results_in_uneven_domains(self):
        """The model checks the order of the operands, bit for bit."""
        for ranks, shape, flags in (13, (2, 2, 4), []), (24, (3, 2, 4), ["--map-by", "numa", "--bind-to", "core"]):
            variables = make_topology(self.folder / str(ranks), *shape)
            self.output_of(MPIEXEC, "-n", ranks, *flags, BUILD / "tests/coll.model", 3, "long", variables=variables)


if __name__ == "__main__":
    unittest.main()
