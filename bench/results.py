"""Turns the times of all rounds into tables and a chart."""
import math
from dataclasses import dataclass
from statistics import geometric_mean, median
from xml.sax.saxutils import escape

from libraries import WEFT

Times = dict[str, dict[str, dict[int, float]]]  # microseconds by case, library and round

# The cases in the chart: a few of each kind of work.
CHARTED = {
    "latency_8B": "Latency, 8 bytes",
    "stream_8B": "Message rate, 8 bytes",
    "latency_256KiB": "Latency, 256 KiB",
    "latency_32MiB": "Latency, 32 MiB",
    "match_4096_deep": "Matching among 4,096 receives",
    "self_two_communicators": "Two threads, two communicators",
    "send_face_x": "Sending a face of a 3-D array",
    "send_transpose": "Sending a transposed matrix",
    "send_particles": "Sending an array of structs",
    "halo_2KiB": "Halo exchange, 2 KiB",
    "halo_400KiB": "Halo exchange, 400 KiB",
    "overlap_strided_send": "A send while the sender computes",
    "short_lived_window": "Creating and freeing a window",
    "barrier": "Barrier",
    "allreduce_8B": "Allreduce, 8 bytes",
    "allreduce_16MiB": "Allreduce, 16 MiB",
    "alltoall_256KiB": "Alltoall, 256 KiB",
    "alltoallv_512KiB": "Alltoallv, 512 KiB",
    "crowd_allreduce_8B": "Allreduce, 4 ranks to a core",
    "crowd_scan_512KiB": "Scan, 3 ranks to a core",
    "file_open_close": "Opening and closing a file",
    "solver_16_cubed": "Conjugate gradients, 16³ points",
    "solver_64_cubed": "Conjugate gradients, 64³ points",
    "start_2_ranks": "Start to exit",
}


@dataclass(frozen=True)
class Lead:
    """The best other library's time over Weft's, in each round that both finished."""
    peer: str
    rounds: list[float]

    @property
    def value(self) -> float:
        return median(self.rounds)


def leads(times: Times) -> dict[str, Lead]:
    """The hand-written loops are left out, as they do not use the library."""
    found = {}
    for case, by_library in times.items():
        ours = by_library.get(WEFT, {})
        others = [name for name in by_library if name != WEFT and by_library[name].keys() & ours.keys()]
        if others and not case.startswith("hand_"):
            peer = min(others, key=lambda name: median(by_library[name].values()))
            found[case] = Lead(peer, [time / ours[turn] for turn, time in by_library[peer].items() if turn in ours])
    return found


def rounded(value: float) -> str:
    """To three digits, or to a whole number."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def rows(times: Times, names: list[str]) -> list[list[str]]:
    lead_of = leads(times)
    table = [["Case (µs)", *names, "Lead", "By round"]]
    for case, by_library in times.items():
        row = [case, *(rounded(median(by_library[name].values())) if name in by_library else "" for name in names)]
        lead = lead_of.get(case)
        table.append(row + ([rounded(lead.value), " ".join(map(rounded, lead.rounds))] if lead else ["", ""]))
    return table


def text_table(times: Times, names: list[str]) -> str:
    return "\n".join(f"{case:36}{''.join(f'{cell:>11}' for cell in cells)}   {by_round}".rstrip()
                     for case, *cells, by_round in rows(times, names))


def markdown_table(times: Times, names: list[str]) -> str:
    head, *body = [row[:-1] for row in rows(times, names)]
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *([f"`{case}`", *cells] for case, *cells in body)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def summary(times: Times) -> str:
    values = {case: lead.value for case, lead in leads(times).items()}
    if not values:
        return "No other library ran these cases, so there are no leads."
    behind = ", ".join(f"{case} {value:.2f}" for case, value in values.items() if value < 1)
    return (f"The geometric mean of {len(values)} leads is {geometric_mean(values.values()):.2f}. "
            f"Behind: {behind or 'none'}.")


def chart(times: Times, names: list[str]) -> str:
    """Bars of the leads on a logarithmic axis. It has no background, and colours that suit white and black."""
    width, left, right, top, pitch = 760, 240, 150, 58, 24
    ink, ahead, behind = "#768390", "#2f81f7", "#d9730d"
    lead_of = leads(times)
    shown = [case for case in CHARTED if case in lead_of] or list(lead_of)
    values = [lead_of[case].value for case in shown]
    low, high = min([1, *values]), max([2, *values])
    bottom = top + pitch * len(shown)

    def place(value: float) -> float:
        return left + (width - left - right) * math.log(value / low) / math.log(high / low)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'

    peers = ", ".join(name for name in names if name != WEFT)
    parts = [text(10, 20, "How many times faster Weft is", 'font-size="16" font-weight="bold"'),
             text(10, 40, f"than the fastest other library in each case ({peers})")]
    for tick in (tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if low <= tick <= high):
        parts += [f'<path d="M{place(tick):.1f} {top - 4}V{bottom}" stroke="{ink}" '
                  f'stroke-opacity="{1 if tick == 1 else 0.2}"/>',
                  text(place(tick), bottom + 16, f"{tick}×", 'text-anchor="middle"')]
    for row, (case, value) in enumerate(zip(shown, values)):
        y, start, end = top + row * pitch, place(min(value, 1)), place(max(value, 1))
        time = median(times[case][WEFT].values())
        ours = f"{rounded(time)} µs" if time < 1000 else f"{rounded(time / 1000)} ms"
        parts += [text(left - 10, y + 14, CHARTED.get(case, case), 'text-anchor="end"'),
                  f'<rect x="{start:.1f}" y="{y + 2}" width="{max(end - start, 1):.1f}" height="16" rx="2" '
                  f'fill="{ahead if value >= 1 else behind}"/>',
                  text(end + 6, y + 14, f"{value:.{2 if value < 2 else 1 if value < 10 else 0}f}×",
                       'font-weight="bold"'),
                  text(width - 10, y + 14, ours, 'text-anchor="end"')]
    parts.append(text(width - 10, 40, "Weft's time", 'text-anchor="end"'))
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 26}" '
            f'viewBox="0 0 {width} {bottom + 26}" font-family="Helvetica, Arial, sans-serif" font-size="13" '
            f'fill="{ink}">\n' + "\n".join(parts) + "\n</svg>\n")
