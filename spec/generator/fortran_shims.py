"""Writes the C functions that Fortran calls: convert, one call of the C interface, convert back.

bindings/fortran/shim.h explains the conversions. One shim serves all three Fortran interfaces, unless mpi_f08
passes one of its arguments in another way.
"""
from dataclasses import dataclass, field

from .abis import Abi
from .fortran_model import Argument, Binding, Role, profiled_name


@dataclass
class Passage:
    """How one argument reaches C and comes back."""
    value: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def converted(a: Argument, c_type: str, conversion: str) -> Passage:
    return Passage(f"{a.name}_in_c", [f"{c_type}{a.name}_in_c = {conversion};"])


def if_significant(a: Argument, conversion: str) -> str:
    """An array that is not significant may be shorter than its length."""
    condition = a.parameter.condition
    if "sendbuf" in condition:
        return f"sendbuf_in_c != MPI_IN_PLACE ? {conversion} : NULL"
    return f"is_root(&scratch, *comm, *root) ? {conversion} : NULL" if "root" in condition else conversion


def array_length(a: Argument) -> str:
    length = a.parameter.length or "max_datatypes"
    if length.isidentifier():
        return f"*{length}"
    peers = "SOURCES" if "source" in length else "DESTINATIONS" if "destination" in length else "RANKS"
    return f"peer_count(&scratch, *comm, PEER_{peers})"


def pass_handle(a: Argument) -> Passage:
    kind = a.parameter.basic.name
    if a.bounds:
        arguments = f"&scratch, HANDLE_{kind.upper()}, {a.name}, {array_length(a)}"
        return converted(a, "void *", if_significant(a, f"handles_{'in' if a.is_input else 'inout'}({arguments})"))
    handle = f"handle_f2c_{kind}(*{a.name})"
    if a.is_input:
        return Passage(handle)
    local, store = f"{a.name}_in_c", f"*{a.name} = handle_c2f_{kind}({a.name}_in_c);"
    if a.parameter.direction == "out":
        return Passage(f"&{local}", [f"{a.c_type} {local} = {a.c_type.upper()}_NULL;"], [store])
    return Passage(f"&{local}", [f"{a.c_type} {local} = {handle};"], [f"if ({local} != {handle}) {store}"])


def pass_integer(a: Argument, b: Binding) -> Passage:
    name, local = a.name, f"{a.name}_in_c"
    if a.parameter.basic.name == "index":
        counted = "*outcount" if a.bounds else f"*{name} != MPI_UNDEFINED"
        return Passage(name, [f"*{'outcount' if a.bounds else name} = MPI_UNDEFINED;"],
                       [f"indices_out({name}, {counted});"])
    if a.bounds:
        return Passage(f"integers_in({name})" if name.endswith(("weights", "errcodes")) else f"(void *){name}")
    if a.parameter.direction == "inout" and any(o.role is Role.STRING and not o.is_input for o in b.arguments):
        # In C the length of a string counts its terminator.
        return Passage(f"&{local}", [f"int {local} = *{name} + (*{name} > 0 && *{name} < INT_MAX);"],
                       [f"*{name} = {local} - ({local} > 0);"])
    return Passage(f"*{name}" if a.is_input and not a.by_reference else name)


def pass_string(a: Argument, b: Binding) -> Passage:
    text = f"&scratch, {a.name}, {a.name}_length"
    if a.role is Role.WORDS:
        call = {"argv": f"arguments_in({text})", "array_of_commands": f"commands_in({text}, *count)",
                "array_of_argv": f"argument_lists_in({text}, *count)"}[a.name]
        return converted(a, "void *", if_significant(a, call))
    if not a.is_input:
        return converted(a, "char *", f"string_out({text})")
    loses_leading_blanks = b.function.name.startswith(("Info_", "Comm_spawn"))
    return converted(a, "char *", f"{'word' if loses_leading_blanks else 'string'}_in({text})")


def own_items(a: Argument, b: Binding) -> tuple[str, ...]:
    """The count and the datatype that describe this buffer and no other, if there are such."""
    described = [c.arguments for o in b.arguments for c in o.parameter.checks if c.function == "check_buffer"]
    own = next((c.arguments for c in a.parameter.checks if c.function == "check_buffer"), ())
    return own if described.count(own) == 1 and not b.function.form else ()


def names(b: Binding) -> list[str]:
    return [a.name for a in b.arguments]


def pass_section(a: Argument, b: Binding) -> Passage:
    if b.function.name.endswith(("_end", "Get_address", "Free_mem", "Win_detach", "_and_swap")):
        return converted(a, "void *", f"buffer_in({a.name}->base)")
    use = "KEPT" if b.keeps_buffers else "READ" if a.is_input else "WRITTEN_LATER" if b.gives_request else "WRITTEN"
    if b.function.name == "Fetch_and_op" or "partitions" in names(b):
        count = "partitions_count(*partitions, *count)" if "partitions" in names(b) else "1"
        return Passage(f"{a.name}_whole.base", [
            f"struct items {a.name}_whole = section_items(&scratch, {a.name}, SECTION_KEPT, {count}, *datatype);"])
    if not (items := own_items(a, b)):
        return converted(a, "void *", f"section_in(&scratch, {a.name}, SECTION_{use})")
    return Passage(f"{a.name}_items.base", [
        f"struct items {a.name}_items = section_items(&scratch, {a.name}, SECTION_{use}, *{items[0]}, *{items[1]});"])


def passage(a: Argument, b: Binding, f08: bool) -> Passage:
    name = a.name
    match a.role:
        case Role.INTEGER: return pass_integer(a, b)
        case Role.HANDLE: return pass_handle(a)
        case Role.STRING | Role.WORDS: return pass_string(a, b)
        case Role.CHOICE: return pass_section(a, b) if f08 else converted(a, "void *", f"buffer_in({name})")
        case Role.STATUS: return Passage(f"status_in({name})")
        case Role.CALLBACK: return Passage(f"({a.c_type} *)callback_in({name})")
        case Role.LOGICAL: return Passage(f"*{name} != 0" if a.is_input and not a.bounds else name)
        case Role.ADDRESS if is_detached(a):
            # Only in mpi_f08 is there sure to be room for the address.
            return Passage(f"&{name}_in_c", [f"void *{name}_in_c = NULL;"],
                           [f"*(void **){name} = buffer_out({name}_in_c);"] * f08)
        case Role.ADDRESS: return Passage(name)
    return Passage("NULL")


def is_detached(a: Argument) -> bool:
    return a.name == "buffer_addr"


def c_parameters(b: Binding, f08: bool) -> str:
    types = {Role.HANDLE: "int", Role.CALLBACK: "subroutine", Role.WORDS: "char",
             Role.CHOICE: "const struct descriptor" if f08 else "void"}
    parameters = [f"{types.get(a.role, a.c_type)} *{a.name}" for a in b.arguments] + ["int *ierror"] * b.has_ierror
    parameters += [f"size_t {a.name}_length" for a in b.arguments if a.role in (Role.STRING, Role.WORDS)]
    return ", ".join(parameters) or "void"


def across_gaps(call: str, b: Binding) -> str:
    """These calls cannot take another datatype for their buffer. A pair of numbers may lie across a gap."""
    if "partitions" in names(b) and b.has(Role.CHOICE):
        return f"section_partitions({call}, buf_whole, *datatype, &request_in_c)"
    if b.function.name != "Fetch_and_op":
        return call
    own = "handle_f2c_type(*datatype)"
    buffers = "".join(f"{name}_addr_whole.base, 1, {name}_addr_whole.type, " for name in ("origin", "result"))
    return (f"origin_addr_whole.type == {own} && result_addr_whole.type == {own} ? {call} : "
            f"MPI_Get_accumulate({buffers}*target_rank, *target_disp, 1, {own}, "
            "handle_f2c_op(*op), handle_f2c_win(*win))")


def body(b: Binding, f08: bool) -> list[str]:
    passages = {a.name: passage(a, b, f08) for a in b.c_arguments}
    for a in b.arguments:
        if passages[a.name].value.endswith("_items.base"):
            for described, member in zip(own_items(a, b), ("count", "type")):
                passages[described].value = f"{a.name}_items.{member}"
    call = f"{b.function.symbol}({', '.join(p.value for p in passages.values())})"
    call = across_gaps(call, b) if f08 else call
    if not b.has_ierror:
        return [f"{'return ' * bool(b.result)}{call};"]
    before = [line for p in passages.values() for line in p.before]
    after = [line for p in passages.values() for line in p.after]
    if any("&scratch" in line for line in before):
        owners = (f"handle_from_integer(HANDLE_{a.parameter.basic.name.upper()}, *{a.name})" for a in b.arguments
                  if a.c_type in ("MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session") and a.is_input)
        before.insert(0, "struct scratch scratch = {0};")
        call = f'scratch.error ? scratch_refuse(&scratch, "{b.name}", {next(owners, "0")}) : {call}'
        after.append("if (scratch.notes) error = scratch_hand_over(&scratch, error, request_in_c);" if b.gives_request
                     else "if (scratch.notes) scratch_close(&scratch);")
    return [*before, f"int error = {call};", *after, "if (ierror) *ierror = error;"]


def classic_symbols(b: Binding, abi: Abi) -> list[str]:
    lower = b.name.lower()
    stems = [lower, f"{lower}_cptr"] if "baseptr" in names(b) else [lower]
    stems += [f"p{stem}" for stem in stems]
    return [spelling.format(stem, upper=stem.upper()) for stem in stems for spelling in abi.classic_spellings]


def f08_symbols(b: Binding, abi: Abi) -> list[str]:
    spellings = abi.f08_large_spellings if b.is_large else ("{}{suffix}_",)
    symbols = [spelling.format(b.name.removesuffix("_c"), suffix=b.f08_suffix) for spelling in spellings]
    return [name.lower() for symbol in symbols for name in (symbol, profiled_name(symbol, abi))]


def shim(b: Binding, f08: bool, symbols: list[str]) -> str:
    name = f"shim_{b.name}{'_f08' * f08}"
    lines = "".join(f"    {line}\n" for line in body(b, f08))
    aliases = "".join(f"EXPORT_AS({symbol}, {name})\n" for symbol in symbols)
    return f"SHIM {b.result or 'void'} {name}({c_parameters(b, f08)}) {{\n{lines}}}\n{aliases}\n" if symbols else ""


def bind_c_shims(b: Binding, abi: Abi) -> str:
    """Each converts its descriptors and calls the procedure that has Fortran's usual name, which a profiler may
    have replaced."""
    arrays = [a.name for a in b.arguments if a.role is Role.CHOICE]
    values = [f"descriptor_from_c(&{name}_room, {name})" if name in arrays else name for name in names(b)]
    parameters, specific = c_parameters(b, True), b.name + b.f08_suffix
    return "".join(f"REPLACEABLE void {name.lower()}_({parameters});\n"
                   f"SHIM void shim_{name}({parameters.replace('struct descriptor', 'struct c_descriptor')}) {{\n"
                   f"    union descriptor_room {', '.join(f'{array}_room' for array in arrays)};\n"
                   f"    {name.lower()}_({', '.join(values)}, ierror);\n}}\nEXPORT_AS({name}, shim_{name})\n\n"
                   for name in (specific, profiled_name(specific, abi)))


def shims_source(bindings: list[Binding], abi: Abi) -> str:
    parts = ['/* Generated from spec/functions. */\n#include "shim.h"\n\n']
    for b in bindings:
        classic, f08 = classic_symbols(b, abi) * (not b.is_large), f08_symbols(b, abi) * b.in_f08
        if abi.has_plain_f08_buffers and b.has(Role.CHOICE) and not b.is_large:
            classic += [symbol.replace("_f08ts_", "_f08_") for symbol in f08]
        if b.has(Role.CHOICE) or any(map(is_detached, b.arguments)):
            parts += [shim(b, False, classic), shim(b, True, f08)]
            parts += [bind_c_shims(b, abi)] if b.needs_addresses else []
        else:
            parts.append(shim(b, False, classic + f08))
    return "".join(parts)
