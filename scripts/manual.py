#!/usr/bin/env python3
"""Usage: manual.py VERSION FOLDER. Writes the man pages, whose text is sections of the pages in docs/."""
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"


@dataclass
class Page:
    names: list[str]
    summary: str
    arguments: str
    source: str
    description: str  # how the heading starts of the section that describes the command
    others: str = "(?!)"  # a pattern for the headings of the sections that follow it


PAGES = [
    Page(["mpiexec", "mpirun"], "run an MPI job", "[OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...",
         "running.md", "mpiexec", "(?!Compiler wrappers|weft-info)"),
    Page(["mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"], "compile and link MPI programs",
         "[OPTIONS] [COMPILER ARGUMENTS]", "running.md", "Compiler wrappers"),
    Page(["weft-info"], "show how Weft is built and set", "[--version]", "running.md", "weft-info", "Settings"),
    Page(["mpjrun", "fmpjrun", "p2pmpirun"], "run a Java program as an MPI job",
         "[OPTIONS] [JVM OPTIONS] CLASS [ARGUMENTS]", "java.md", "mpjrun"),
]
# What would otherwise be a request, or be set as a character that a shell does not take.
ESCAPES = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}


def escape(text: str) -> str:
    return "".join(ESCAPES.get(letter, letter if letter.isascii() else f"\\[u{ord(letter):04X}]") for letter in text)


def link(match: re.Match[str]) -> str:
    text, page = match[1], match[2].partition("#")[0]
    return text if page in ("", text) else f"{text} ({page})"


def prose(text: str) -> str:
    text = re.sub(r"\[([^][]+)\]\(([^()]+)\)", link, " ".join(text.split()))
    pieces = re.split(r"`([^`]+)`", text)
    pieces[::2] = [re.sub(r"\*+(\w[^*]*)\*+", r"\\fI\1\\fR", escape(piece)) for piece in pieces[::2]]
    pieces[1::2] = [rf"\fB{escape(piece)}\fR" for piece in pieces[1::2]]
    return r"\&" + "".join(pieces)


def table(block: str) -> Iterator[str]:
    """A row becomes a tagged paragraph: its last cell, and then the middle ones under their columns' titles."""
    titles, _, *rows = ([cell.replace(r"\|", "|").strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
                        for line in block.splitlines())
    for tag, *middle, last in rows:
        yield from (".TP", prose(tag), prose(last))
        for title, cell in zip(titles[1:], middle):
            yield from (".br", prose(f"{title}: {cell}"))


def body(text: str) -> Iterator[str]:
    for match in re.finditer(r"^```\w*\n((?s:.*?))^```$|(?:^.+\n)+", text, re.MULTILINE):
        block = match[0]
        if match[1]:
            yield from (".IP", ".EX", *(r"\&" + escape(line) for line in match[1].splitlines()), ".EE")
        elif block.startswith("#"):
            yield ".SS " + prose(block.lstrip("#"))
        elif block.startswith("|"):
            yield from table(block)
        elif block.startswith("- "):
            for item in re.split(r"^- ", block, flags=re.MULTILINE)[1:]:
                yield from (r".IP \(bu 2", prose(item))
        else:
            yield from (".PP", prose(block))


def sections(page: Page) -> Iterator[tuple[str, str]]:
    _, *parts = re.split(r"^## (.*)\n", (DOCS / page.source).read_text(encoding="utf-8"), flags=re.MULTILINE)
    texts = dict(zip(parts[::2], parts[1::2]))
    first = next((heading for heading in texts if heading.startswith(page.description)), None)
    if not first:
        sys.exit(f"docs/{page.source} needs a heading '## {page.description}' for the man page of {page.names[0]}")
    yield "Description", texts.pop(first)
    yield from ((heading, text) for heading, text in texts.items() if re.match(page.others, heading))


def roff(page: Page, version: str) -> Iterator[str]:
    name = page.names[0]
    yield from (f'.TH {escape(name.upper())} 1 "" "Weft {version}" "Weft Manual"', ".nh", ".ad l")
    yield from (".SH NAME", escape(f"{', '.join(page.names)} - {page.summary}"))
    yield from (".SH SYNOPSIS", prose(f"`{name}` {page.arguments}"))
    for heading, text in sections(page):
        yield ".SH " + prose(heading.upper())
        yield from body(text)
    yield from (".SH SEE ALSO", prose(", ".join(f"`{other.names[0]}`(1)" for other in PAGES if other != page)))
    yield from (".PP", prose("Pages whose names end in .md are in `share/doc/weft/docs` under Weft's prefix."))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for page in PAGES:
        Path(sys.argv[2], f"{page.names[0]}.1").write_text("\n".join(roff(page, sys.argv[1])) + "\n")


if __name__ == "__main__":
    main()
