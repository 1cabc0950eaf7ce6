"""What --profile finds, its page, and the messages in a --trace."""
import json
import re
from collections import defaultdict

from installation import BUILD, MPICC, MPIEXEC, run
from scenarios import ScenarioCase, main

NODES = ["--split-nodes", 2]


class Profile(ScenarioCase):
    program = "diagnose.slowness"

    def finds(self, ranks, scenario, pattern, flags=()):
        result = self.job(ranks, scenario, flags=["--profile", *flags])
        self.assert_fails(result, 0, rf"^weft: profile of {ranks} ranks.*\n  1\. {pattern}")
        return result.stderr

    def test_alternating_imbalance(self):
        for flags in [], NODES:
            self.finds(4, "alternating", f"Load imbalance.*MPI_Allreduce{self.at('uneven sum')} for rank .*\n.*\n"
                                         ".*The late rank changes", flags)

    def test_alternating_imbalance_is_no_chain(self):
        self.finds(2, "uneven_halo", "Load imbalance.*MPI_Sendrecv_replace.*\n.*\n.*The late rank changes")

    def test_late_sender(self):
        for flags in [], NODES:
            text = self.finds(4, "late_sender", f"Late sender.*MPI_Wait{self.at('early wait')} for rank 2.\n"
                                                f".*before MPI_Send{self.at('late send')}", flags)
            self.assertRegex(text, rf"\n  MPI_Wait .* \d+% for rank 2{self.at('late send')}\n")

    def test_late_receiver(self):
        self.finds(2, "late_receiver", f"Late receiver.*MPI_Ssend{self.at('early send')} for rank 1")

    def test_serial_chain(self):
        for ranks in 3, 6:
            self.finds(ranks, "chain", f"Serial chain.*MPI_Recv{self.at('turn')}")

    def test_tiny_messages(self):
        self.finds(2, "tiny_messages", f"Many tiny messages.*MPI_Send{self.at('tiny')} sends 200000 messages, of 8 ")

    def test_fortran_has_lines(self):
        if not (BUILD / "lib/libmpifort.so").exists():
            self.skipTest("the Fortran bindings have not been built")
        (self.folder / "f.f90").write_text("use mpi_f08\ncall MPI_Init()\ndo i = 1, 3\n" +
                                           "call MPI_Barrier(MPI_COMM_WORLD)\n" * 2 + "enddo\ncall MPI_Finalize()\nend")
        self.output_of(BUILD / "bin/mpifort", "-g", "f.f90", cwd=self.folder)
        text = run(MPIEXEC, "--profile", "-n", 2, self.folder / "a.out").stderr
        self.assertEqual(sorted(re.findall(r"MPI_Barrier +(\d+) .*\d  (f.f90:\d)", text)),
                         [("6", "f.f90:4"), ("6", "f.f90:5")])

    def page_data(self):
        page = (self.folder / "page").read_text()
        self.assertNotRegex(page, r"\b(src|href)=|https?:|innerHTML")
        (data,) = re.findall(r'id="data">([^<]*)</script>', page)
        return json.loads(data)

    def test_page(self):
        self.job(3, "ring", flags=["--profile-html", "page", *NODES], cwd=self.folder)
        data = self.page_data()
        self.assertEqual(data["traffic"], [[0, 3003, 0], [0, 0, 3003], [3003, 0, 0]])
        self.assertEqual([row["rank"] for row in data["timeline"]], [0, 1, 2])
        self.assertIn(("MPI_Send", 9, 9009), [(site["name"], site["calls"], site["bytes"]) for site in data["sites"]])
        self.assert_fails(self.job(2, "ring", flags=["--profile-html", self.folder / "no/page"]), 1,
                          "cannot write the profile")

    def test_names_stay_text(self):
        name = "<img src=x onerror=alert(1)>\"'&\\.c"
        (self.folder / name).write_text("#include <mpi.h>\nint main(void) { MPI_Init(0, 0);\n"
                                        "MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }")
        self.output_of(MPICC, "-g", name, "-o", "<!--", cwd=self.folder)
        run(MPIEXEC, "--profile-html", "page", "-n", 1, "./<!--", cwd=self.folder)
        data = json.loads(re.search(r'id="data">([^<]*)</script>', (self.folder / "page").read_text())[1])
        self.assertEqual((data["program"], data["sites"][0]["place"]), ("<!--", f"{name}:3"))

    def test_trace_of_several_nodes(self):
        self.succeeds(4, "ring", flags=["--trace", "trace", "--split-nodes", 3], cwd=self.folder)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["trace"])
        events = json.loads((self.folder / "trace").read_text())
        arrows = defaultdict(dict)
        for end in (event for event in events if event["ph"] in "sf"):
            arrows[end["id"]][end["ph"]] = end
        self.assertEqual(sorted((arrow["s"]["pid"], arrow["f"]["pid"]) for arrow in arrows.values()),
                         sorted([(1, 2), (2, 3), (3, 4), (4, 1)] * 3))

        def around(end):
            (call,) = [call for call in events if call["ph"] == "X" and call["tid"] == end["tid"] and
                       call["ts"] <= end["ts"] <= round(call["ts"] + call["dur"], 3)]
            return call

        for arrow in arrows.values():
            send, arguments = around(arrow["s"]), around(arrow["s"])["args"]
            self.assertEqual((send["name"], arguments["dest"], arguments["tag"], arguments["comm"]),
                             ("MPI_Send", send["pid"] % 4, (arguments["bytes"] - 1000) // 2, '"</script>\\ \ufffdé'))
            self.assertRegex(f" at {arguments['line']}", self.at("ring"))
            self.assertEqual(around(arrow["f"])["pid"], arrow["f"]["pid"])


if __name__ == "__main__":
    main()
