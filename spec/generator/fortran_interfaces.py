"""Writes the interfaces of the modules mpi and mpi_f08."""
from collections.abc import Iterator

from .abis import Abi
from .fortran_model import INTEGER_KINDS, Argument, Binding, Role, profiled_name

# The dummy arguments whose names in C are not the standard's.
STANDARD_NAMES = {"indx": "index"}


def integer(c_type: str) -> str:
    return f"integer({INTEGER_KINDS[c_type]})".removesuffix("()")


def dummy(a: Argument) -> str:
    return STANDARD_NAMES.get(a.name, a.name)


def choice_attributes(a: Argument, b: Binding, f08: bool) -> str:
    """Without `target`, gfortran assumes that the library does not keep the address."""
    lasts = b.needs_addresses
    is_constant = a.is_input and a.parameter.basic.name == "buffer" and "Get_address" not in b.name
    return (f"type(*), dimension({'..' if f08 else '*'})" + ", target" * lasts + ", asynchronous" * (lasts and f08)
            + ", intent(in)" * is_constant)


def declarations(a: Argument, b: Binding, f08: bool, c_pointers: bool) -> Iterator[str]:
    name, bounds = dummy(a), a.bounds
    if a.role is Role.CALLBACK:
        yield f"procedure({a.c_type}) :: {name}" if f08 else f"external :: {name}"
        return
    if a.role is Role.CHOICE or (a.name == "buffer_addr" and not f08):
        yield from [f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}"] * (not f08)
        yield f"{choice_attributes(a, b, f08)} :: {name}"
        return
    match a.role:
        case Role.INTEGER: fortran_type = integer(a.c_type) + ", target" * a.by_reference
        case Role.LOGICAL: fortran_type = "logical"
        case Role.STRING | Role.WORDS: fortran_type = "character(len=*)"
        case Role.ADDRESS: fortran_type = "type(c_ptr)" if c_pointers else integer("MPI_Aint")
        case _: fortran_type = f"type({a.c_type})" if f08 else "integer"
    if a.role is Role.STATUS and not f08:
        bounds = "MPI_STATUS_SIZE" + ", *" * bool(bounds)
    # The compiler may wipe an intent(out) variable before the call, and older programs pass one handle twice.
    is_result = f08 and a.parameter.direction == "out" and not bounds and a.role not in (Role.STATUS, Role.STRING)
    intent = ", intent(in)" if a.is_input and not a.by_reference else ", intent(out)" * is_result
    yield f"{fortran_type}{intent} :: {name}{f'({bounds})' * bool(bounds)}"


def binding_label(b: Binding, name: str) -> str:
    """To any other interface, gfortran passes a copy of a section such as a(:)%x."""
    return f", bind(C, name='{name}')" * b.needs_addresses


def interface_body(b: Binding, name: str, f08: bool, c_pointers: bool) -> Iterator[str]:
    sort = "function" if b.result else "subroutine"
    label = binding_label(b, name).removeprefix(",") * f08
    yield f"  {sort} {name}({', '.join([*map(dummy, b.arguments), *['ierror'] * b.has_ierror])}){label}"
    yield "    import"
    yield from (f"    {line}" for a in b.arguments for line in declarations(a, b, f08, c_pointers))
    if b.has_ierror:
        yield f"    integer{', optional, intent(out)' * f08} :: ierror"
    if b.result:
        yield f"    {'double precision' if b.result == 'double' else integer(b.result)} :: {name}"
    yield f"  end {sort}"


def classic_interfaces(bindings: list[Binding]) -> Iterator[str]:
    for b in (b for b in bindings if not b.is_large):
        if any(a.name == "baseptr" for a in b.arguments):
            for name in b.name, f"P{b.name}":
                yield from (f"interface {name}", *interface_body(b, name, False, False),
                            *interface_body(b, f"{name}_cptr", False, True), "end interface")
        else:
            yield from ("interface", *interface_body(b, b.name, False, False), "end interface")
            yield f"procedure({b.name}) :: P{b.name}"


def f08_interfaces(bindings: list[Binding], abi: Abi) -> Iterator[str]:
    for b in (b for b in bindings if b.in_f08):
        # Procedures that differ only in a callback's interface cannot share a generic name.
        generic = b.name if b.has(Role.CALLBACK) else b.name.removesuffix("_c")
        specific = b.name + b.f08_suffix
        profiled = profiled_name(specific, abi)
        yield from (f"interface {generic}", *interface_body(b, specific, True, True), "end interface")
        yield from (f"procedure({specific}){binding_label(b, profiled)} :: {profiled}", f"interface P{generic}",
                    f"  procedure {profiled}", "end interface")
