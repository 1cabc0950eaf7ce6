"""mpiexec --check for one-sided communication."""
import ctypes
import platform
import struct

from scenarios import ScenarioCase, main

FENCE, LOCK, START = EPOCHS = range(3)
NODES = ["--split-nodes", 2]


def has_watchpoints():
    """Tries perf_event_open as src/diagnose/check/watchpoint.c does."""
    watched = ctypes.c_uint64()
    event = struct.pack("IIQQQQQIIQQ", 5, 72, 0, 0, 0, 0, 0x60, 0, 3, ctypes.addressof(watched), 8)
    number = {"x86_64": 298, "aarch64": 241}.get(platform.machine())
    return number and ctypes.CDLL(None).syscall(number, event, 0, -1, -1, 8) >= 0


class Windows(ScenarioCase):
    program = "diagnose.windows"

    def refused(self, ranks, scenario, numbers, pattern, flags=()):
        for number in numbers:
            self.assert_fails(self.job(ranks, scenario, number, flags=["--check", *flags]), 1, pattern)

    def test_buffers(self):
        self.refused(2, "origin_changed", EPOCHS,
                     f"was changed while in use\n  it is origin_addr of MPI_Accumulate{self.at('accumulate')}")
        for flags in [], NODES:
            self.refused(2, "result_changed", EPOCHS, f"was changed .*\n.* of MPI_Get{self.at('changed get')}", flags)
        self.refused(2, "result_shared", [FENCE], "origin_addr overlaps origin_addr of MPI_Get")

    def test_result_read(self):
        if not has_watchpoints():
            self.skipTest("this system allows no hardware watchpoints")
        for flags in [], NODES:
            self.refused(2, "result_read", [FENCE, LOCK],
                         f"was used{self.at('early read')} before .*\n.* of MPI_Get{self.at('read get')}", flags)

    def test_two_origins(self):
        for flags in [], NODES:
            self.refused(3, "two_origins", EPOCHS, "bytes 12 to 15 of rank 0 .*\n  rank 1 calls MPI_Put"
                         f"{self.at('racing put')}\n  rank 2 calls MPI_Get{self.at('racing get')}", flags)
        self.refused(3, "mixed_operations", [FENCE, START], "with different operations")
        self.refused(2, "open_across_barrier", [0], "conflict\n.*\n  rank 0 calls MPI_Put.*\n  rank 1 calls MPI_Put")

    def test_one_origin(self):
        for flags in [], NODES:
            self.refused(2, "one_origin", EPOCHS, f"bytes 8 to 11 .*\n.*MPI_Put{self.at('own put')}\n"
                                                  f".*MPI_Accumulate{self.at('own sum')}", flags)

    def test_assertions(self):
        for number, pattern in enumerate([f"NOPRECEDE is untrue\n.*MPI_Put{self.at('fenced put')}",
                                          f"{self.at('first fence')}: .*NOPUT is untrue\n.*{self.at('fenced put')}",
                                          "NOSTORE is untrue", "NOSUCCEED must be given by all.*\n  rank 1 calls"]):
            self.refused(2, "fence_assertion", [number], pattern)
        for number, pattern in enumerate(["MPI_Win_post.*NOPUT is untrue", "NOCHECK must be given to both",
                                          "NOCHECK is untrue\n  rank 1 calls MPI_Win_start .* before"]):
            self.refused(2, "start_assertion", [number], pattern)
        self.refused(2, "lock_assertion", [0], f"NOCHECK is untrue.*\n.*{self.at('unchecked lock')}")
        self.refused(2, "open_at_the_end", [0], "never completed\n  it is MPI_Put")

    def test_going_on_and_skipping(self):
        self.assert_fails(self.job(2, "fence_assertion", flags=["--check-continue", "--check"]), 0, "NOPRECEDE")
        self.succeeds(2, "fence_assertion", flags=["--check", "--check-skip", "leaks,assertions"])
        self.assert_fails(self.job(2, "fence_assertion", flags=["--check", "--check-skip", "leak"]), 1,
                          "names 'leak', but the checks are signatures, ")


if __name__ == "__main__":
    main()
