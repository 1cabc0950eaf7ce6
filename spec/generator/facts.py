"""Writes the part of an entry point that tells src/diagnose about the call."""
import re

from .model import Function, Parameter, Shape

QUERY = re.compile(r"(\w+) = (.+)")


def moved_data(function: Function) -> tuple[Parameter, str, str] | None:
    """The first buffer, with the names of its count and its datatype, if the call itself moves just that."""
    if function.form or function.name.removesuffix("_c").endswith("_init"):
        return None
    names = {p.name for p in function.parameters if p.direction == "in" and not p.is_array}
    return next(((p, c.arguments[0], c.arguments[1]) for p in function.parameters for c in p.checks
                 if c.function == "check_buffer" and names.issuperset(c.arguments)), None)


def call_facts(function: Function) -> str:
    """The arguments of entry_enter_slowly."""
    data = moved_data(function)
    result = next((p for p in function.parameters
                   if p.basic.shape is Shape.HANDLE and p.direction == "out" and not p.is_array), None)
    traits = {"CALL_ANYTIME": "anytime" in function.flags,
              "CALL_QUERY": bool(QUERY.fullmatch(function.expression)),
              "CALL_COLLECTIVE": bool(function.form) and "PERSISTENT" not in function.form,
              "CALL_RECEIVES": function.name.removesuffix("_c") == "Recv"}
    return ", ".join([" | ".join(trait for trait, holds in traits.items() if holds) or "0",
                      f"{data[0].name}, {data[1]}, handle_decode_type({data[2]})" if data else "NULL, 0, 0",
                      f"{result.name}, HANDLE_{result.basic.name.upper()}" if result else "NULL, 0"])


def announcer(function: Function) -> str:
    """What must be defined before the entry point."""
    return ""


def announcement(function: Function) -> str:
    """The call that an entry point makes on its slow path."""
    return f"entry_enter_slowly({call_facts(function)})"


def buffer_names_h(functions: list[Function]) -> str:
    """One text and no table of pointers, which the loader would have to relocate at every start."""
    lines = []
    for function in functions:
        buffers = [p for p in function.parameters if p.basic.shape is Shape.BUFFER]
        read = " or ".join(p.name for p in buffers if p.direction == "in")
        written = " or ".join(p.name for p in buffers if p.direction != "in")
        lines += [f'"{function.title}:{read}:{written}\\n"'] * bool(buffers)
    text = " \\\n    ".join(['#define BUFFER_NAMES "\\n"', *lines])
    return f"/* Generated from spec/functions. */\n{text}\n"
