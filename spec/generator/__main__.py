"""usage: python3 -m generator ABI FOLDER"""
import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from .abis import ABIS, Abi
from .entry import entry_source
from .facts import buffer_names_h
from .header import mpi_h, predefined_h, private_h
from .model import Constant, Function, SpecError
from .parse import read_chapters, read_constants, statements

SPEC = Path(__file__).resolve().parent.parent


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is rebuilt for it."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def export_list(abi: Abi, constants: list[Constant], functions: list[Function]) -> str:
    names = [function.symbol for function in functions]
    names += [f"P{function.symbol}" for function in functions if not function.is_private]
    names += [c.name for c in constants if c.value == "symbol"]
    names += abi.exports
    return "{\nglobal:\n" + "".join(f"    {name};\n" for name in sorted(names)) + "local:\n    *;\n};\n"


def generate(abi: Abi, folder: Path) -> None:
    chapters, constants = read_chapters(SPEC), read_constants(SPEC, abi)
    functions = [function for chapter in chapters for function in chapter.functions if function.exists_in(abi)]
    callbacks = statements(SPEC / "callbacks.txt")
    write(folder / "public/mpi.h", mpi_h(abi, constants, callbacks, functions))
    write(folder / "private/mpi_private.h", private_h(functions))
    # The core calls no MPI function, and is not rebuilt when one is added.
    write(folder / "mpi_types.h", mpi_h(abi, constants, callbacks, []))
    write(folder / "predefined.h", predefined_h(abi, constants))
    write(folder / "buffer_names.h", buffer_names_h(functions))
    write(folder / "exports.map", export_list(abi, constants, functions))
    for chapter in chapters:
        write(folder / f"entry_{chapter.name}.c", entry_source(chapter, abi))


def main(generator: Callable[[Abi, Path], None]) -> None:
    parser = argparse.ArgumentParser(prog="generator")
    parser.add_argument("abi", choices=ABIS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        generator(ABIS[arguments.abi], arguments.folder)
    except SpecError as error:
        sys.exit(f"generator: {error}")


if __name__ == "__main__":
    main(generate)
