#!/usr/bin/env python3
"""Usage: lint.py CHECK BUILD_FOLDER. Runs one linter on all the hand-written files that it applies to."""
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A folder of src/ includes only itself and those before it. A sub-folder that is not listed counts as its parent.
LAYERS = ("base", "abi", "boot", "object", "memory", "type", "transport", "transport/replica",
          "core", "p2p", "coll", "comm", "fault", "dynamic", "rma", "io", "tool", "diagnose", "entry")
MOST_FILES = 25  # in one folder of src/


def all_files() -> Iterator[Path]:
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders
                         if not name.startswith(".") and not Path(folder, name, "CMakeCache.txt").exists()]
        yield from (Path(folder, name).relative_to(ROOT) for name in names)


def files(*suffixes: str) -> list[Path]:
    return sorted(path for path in all_files() if path.suffix in suffixes)


def python_files() -> list[Path]:
    return files(".py") + [path for path in files("") if re.match(rb"#!.*python", path.read_bytes())]


def passes(*command: str | Path) -> bool:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        print(result.stdout, flush=True)
    return result.returncode == 0


def check_format(build: Path) -> bool:
    return passes("clang-format", "--dry-run", "--Werror", *files(".c", ".h"))


def check_tidy(build: Path) -> bool:
    """Each file is checked once, as it is first compiled; one that CMake does not build, as a user would."""
    commands = {entry["file"]: entry for entry in reversed(json.loads((build / "compile_commands.json").read_text()))}
    as_user = ["--", "-std=c11", "-D_GNU_SOURCE", "-Wall", f"-I{build}/include", "-Iinclude", "-Itests"]
    sources = sorted(files(".c"), key=lambda path: -path.stat().st_size)
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def check(source: Path) -> bool:
            flags = ["-p", database] if str(ROOT / source) in commands else as_user
            return passes("clang-tidy", "--quiet", source, *flags)

        return all(list(pool.map(check, sources)))


def check_flake8(build: Path) -> bool:
    return passes("flake8", *python_files())


def check_mypy(build: Path) -> bool:
    sources = [path for path in python_files() if path.parts[0] != "tests"]
    return passes("mypy", "--strict", "--scripts-are-modules", "--cache-dir", build / "mypy", *sources)


def check_java(build: Path) -> bool:
    sources = files(".java")
    with tempfile.TemporaryDirectory() as classes:
        return not sources or passes("javac", "-Xlint", "-Werror", "-d", classes, *sources)


def layer_of(path: str) -> int:
    """-1 for a path in no layer."""
    return max((index for index, layer in enumerate(LAYERS) if path.startswith(f"{layer}/")), default=-1)


def may_include(path: Path, header: str) -> bool:
    if path.parts[0] == "src":
        return layer_of(header) <= layer_of(str(path.relative_to("src")))
    if path.parts[0] in ("launcher", "tools"):
        return layer_of(header) <= 0 or header in ("boot/job.h", "boot/deadlock.h", "boot/topology.h",
                                                   "boot/complaint.h", "transport/net/choice.h",
                                                   "transport/ofi/fabric.h", "dynamic/spawned.h")
    return True


def check_layers(build: Path) -> bool:
    faults = [f"{path} may not include {header}" for path in files(".c", ".h")
              for header in re.findall(r'^#\s*include "(?:\.\./)*(.*)"', path.read_text(), re.MULTILINE)
              if not may_include(path, header)]
    print(*faults, sep="\n")
    return not faults


def check_structure(build: Path) -> bool:
    """A struct tag names one thing in all of src/, and a folder is small enough to take in at a glance."""
    sources = [path for path in files(".c", ".h") if path.parts[0] == "src"]
    places = defaultdict(list)
    for path in sources:
        for tag in set(re.findall(r"\b(?:struct|union) (\w+) \{", path.read_text())):
            places[tag].append(str(path))
    faults = [f"struct {tag} is defined in {' and '.join(paths)}" for tag, paths in places.items() if len(paths) > 1]
    faults += [f"{folder} has {count} files, but may have {MOST_FILES}; give it sub-folders"
               for folder, count in Counter(path.parent for path in sources).items() if count > MOST_FILES]
    print(*faults, sep="\n")
    return not faults


def check_notes(build: Path) -> bool:
    """clang-format joins a note to a long comment line above it, where CMake no longer sees it."""
    faults = [f"{path}: '{note}:' must start its own comment line, or CMake ignores it"
              for path in files(".c") if path.parts[0] == "tests"
              for note in re.findall(r"^(?!// (?:run|sanitizers): )\s*(?://|/?\*).*\b(run|sanitizers):(?= |$)",
                                     path.read_text(), re.MULTILINE)]
    print(*faults, sep="\n")
    return not faults


CHECKS: dict[str, Callable[[Path], bool]] = {
    "format": check_format, "tidy": check_tidy, "flake8": check_flake8, "mypy": check_mypy, "java": check_java,
    "layers": check_layers, "structure": check_structure, "notes": check_notes}


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in CHECKS:
        sys.exit(f"{__doc__}\nThe checks are {', '.join(CHECKS)}.")
    build = Path(sys.argv[2]).resolve()
    os.chdir(ROOT)
    sys.exit(not CHECKS[sys.argv[1]](build))


if __name__ == "__main__":
    main()
