"""Writes mpi.h."""
import re
from collections.abc import Iterator
from itertools import permutations

from .abis import Abi
from .facts import declaring_macros
from .model import HANDLES, Constant, Function

TOOL_HANDLES = ("enum", "cvar_handle", "pvar_handle", "pvar_session", "event_registration", "event_instance")

# MPI 3.0 removed these, and no datatype has them, but old code that decodes datatypes lists them.
REMOVED_COMBINERS = ("MPI_COMBINER_HVECTOR_INTEGER", "MPI_COMBINER_HINDEXED_INTEGER", "MPI_COMBINER_STRUCT_INTEGER")

STATUS_TYPES = {"c": "MPI_Status", "f": "MPI_Fint", "f08": "MPI_F08_status"}


def types(abi: Abi) -> Iterator[str]:
    yield abi.preamble
    yield "typedef int MPI_Fint;"
    regular = {handle: abi.handle_type.format(handle[4:], lower=handle[4:].lower()) for handle in HANDLES.values()}
    regular |= {f"MPI_T_{name}": f"struct {abi.tool_struct.format(name)} *" for name in TOOL_HANDLES}
    for name, c_type in (regular | {name: f"struct {tag} *" for name, tag in abi.irregular_types.items()}).items():
        yield f"typedef {c_type}{name};"


def enumerations(constants: list[Constant]) -> Iterator[str]:
    for c_type in dict.fromkeys(c.c_type for c in constants if c.c_type.startswith("enum ")):
        members = ",\n".join(f"    {c.name} = {c.value}" for c in constants if c.c_type == c_type)
        yield f"typedef {c_type} {{\n{members}\n}} {c_type.split()[1]};"


def symbol_declarations(constants: list[Constant]) -> Iterator[str]:
    """The objects and the functions whose addresses are constants."""
    yield from dict.fromkeys(f"extern struct {c.symbol}_object {c.symbol};" for c in constants if c.symbol)
    callbacks = {c.value: c.c_type for c in constants[::-1] if "_function" in c.c_type and c.value.isidentifier()}
    yield from (f"{c_type[:-1]}{name};" for name, c_type in callbacks.items())


def predefined_h(abi: Abi, constants: list[Constant]) -> str:
    """Lists for the ABI's own code, where predefined handles are the addresses of objects."""
    kinds = {c_type: kind for kind, c_type in HANDLES.items()}
    handles = [(c, kinds[c.c_type]) for c in constants if c.symbol]
    objects = dict.fromkeys(f"X({c.symbol}, HANDLE_{kind.upper()}, {c.value}, {abi.object_bytes[kind]})"
                            for c, kind in handles)
    macros = (["#define PREDEFINED_OBJECTS(X)", *objects],
              ["#define PREDEFINED_HANDLES(X)", *(f"X({c.name.lower()}, {c.value})" for c, _ in handles)])
    return "/* Generated from spec/constants.txt. */\n" + "".join(" \\\n    ".join(lines) + "\n" for lines in macros)


def definition(constant: Constant) -> str:
    value = f"(void *)&{constant.symbol}" if constant.symbol else constant.value
    if value == "symbol":
        return f"extern {constant.c_type} const {constant.name};"
    if constant.c_type != "int":
        value = f"(({constant.c_type}){value})"
    return f"#define {constant.name} {f'({value})' if value.startswith('-') else value}"


def fortran_conversions(abi: Abi, functions: list[Function]) -> Iterator[str]:
    """The standard ABI has no symbols for c2f and f2c, which much source code calls."""
    declared = {function.name for function in functions}
    for kind, handle in HANDLES.items():
        name = kind.capitalize()
        for prefix in ("MPI_", "PMPI_") if abi.has_inline_conversions and f"{name}_toint" in declared else ():
            yield f"WEFT_INLINE MPI_Fint {prefix}{name}_c2f({handle} handle) {{ return {prefix}{name}_toint(handle); }}"
            yield f"WEFT_INLINE {handle} {prefix}{name}_f2c(MPI_Fint value) {{ return {prefix}{name}_fromint(value); }}"


def status_conversions(abi: Abi) -> Iterator[str]:
    """A status has one layout in all three forms."""
    for source, target in permutations(STATUS_TYPES, 2) if abi.has_inline_conversions else ():
        for prefix in "MPI_", "PMPI_":
            yield (f"WEFT_INLINE int {prefix}Status_{source}2{target}"
                   f"(const {STATUS_TYPES[source]} *from, {STATUS_TYPES[target]} *to) {{\n"
                   "    if (!from || !to) return MPI_ERR_ARG;\n"
                   "    __builtin_memmove(to, from, sizeof(MPI_Status));\n"
                   "    return MPI_SUCCESS;\n}")


def private_h(functions: list[Function]) -> str:
    """The entry points that only Weft's own bindings call."""
    prototypes = "".join(f"{function.prototype('MPI_')};\n" for function in functions if function.is_private)
    return f"/* Generated from spec/functions. */\n#pragma once\n\n#include <mpi.h>\n\n{prototypes}"


def mpi_h(abi: Abi, constants: list[Constant], callbacks: list[str], functions: list[Function]) -> str:
    functions = [function for function in functions if not function.is_private]
    sections = [
        [f"/* MPI 5.0 on the {abi.title} ABI, as Weft provides it. Generated from its spec. */",
         "#ifndef WEFT_MPI_H", "#define WEFT_MPI_H"],
        ["#include <stdint.h>"],
        ["#ifdef __cplusplus", 'extern "C" {', "#endif"],
        ["#define WEFT_MPI 1", "#define MPI_VERSION 5", "#define MPI_SUBVERSION 0"],
        types(abi),
        enumerations(constants),
        (re.sub(r"(\w+) (\w+)(.*)", r"typedef \1 \2\3;", callback) for callback in callbacks),
        ["typedef MPI_Comm_errhandler_function MPI_Handler_function;"],
        [abi.declarations],
        symbol_declarations(constants),
        (definition(c) for c in constants if not c.c_type.startswith("enum ")),
        (f"#define {name} {value}" for name, value in zip(REMOVED_COMBINERS, abi.removed_combiners)),
        (f"{function.prototype('MPI_')};" for function in functions),
        (f"{function.prototype('PMPI_')};" for function in functions),
        ["#define WEFT_INLINE static __inline__", *fortran_conversions(abi, functions), *status_conversions(abi),
         "#undef WEFT_INLINE"],
        ["#ifdef __cplusplus", "}", "#endif"],
        declaring_macros(functions) if functions else [],
        ["#endif"],
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"
