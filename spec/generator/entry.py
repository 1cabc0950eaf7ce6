"""Writes the entry points: decode, check, one call into the core, encode.

A parameter that the core sees in another form arrives as NAME_given, and NAME is the core's form.
"""
from dataclasses import dataclass, field

from .abis import Abi
from .facts import QUERY, announcement, announcer
from .model import Chapter, Function, Parameter, Shape, SpecError

ERROR_OWNERS = ("comm", "win", "file", "session")


@dataclass
class Crossing:
    """The statements that carry one parameter into the core and back."""
    converted: bool = False
    declare: list[str] = field(default_factory=list)
    check: list[str] = field(default_factory=list)
    finish: list[str] = field(default_factory=list)


def check_calls(parameter: Parameter, label: str, value: str) -> list[str]:
    return [f"{c.function}({', '.join((label, value, *c.arguments))})" for c in parameter.checks]


def value_checks(parameter: Parameter, value: str) -> list[str]:
    return [f"TRY({call});" for call in check_calls(parameter, f'"{parameter.name}"', value)]


def pointer_check(parameter: Parameter, given: str) -> list[str]:
    return [] if parameter.nullable else [f'TRY(check_pointer("{parameter.name}", {given}));']


def null_handle(parameter: Parameter) -> str:
    return f"{parameter.basic.c_type.upper()}_NULL"


def decode_handle(parameter: Parameter, given: str, target: str, label: str) -> str:
    kind = f"HANDLE_{parameter.basic.name.upper()}"
    allowed = f" && {given} != {null_handle(parameter)}" if parameter.nullable else ""
    decoded = f"handle_decode_{parameter.basic.name}({given})"
    return (f"if (unlikely(!({target} = handle_find({kind}, {decoded})){allowed})) "
            f"return fail_handle({label}, {kind}, {decoded});")


def cross_handle(p: Parameter, owns_errors: bool) -> Crossing:
    name, given, struct = p.name, f"{p.name}_given", f"struct {p.basic.name}"
    if p.direction == "in":
        crossing, value = Crossing(True, [f"{struct} *{name} = NULL;"]), name
    else:
        value = f"{name}_value"
        crossing = Crossing(True, [f"{struct} *{value} = NULL, **{name} = &{value};", f"(void){name};"])
        crossing.check.append(f'TRY(check_pointer("{name}", {given}));')
    if p.direction == "out":
        crossing.finish.append(f"*{given} = {value} ? handle_encode_{p.basic.name}(object_export((struct object *)"
                               f"{value})) : {null_handle(p)};")
        return crossing
    crossing.check.append(decode_handle(p, given if p.direction == "in" else f"*{given}", value, f'"{name}"'))
    if owns_errors:
        crossing.check.append(f"{f'if ({value}) ' * p.nullable}*owner = (struct object *){value};")
    crossing.check += value_checks(p, value)
    if p.direction == "inout":
        crossing.finish.append(f"if (!{value}) *{given} = {null_handle(p)};")
    return crossing


def cross_status(p: Parameter) -> Crossing:
    if p.direction != "out":
        return Crossing(check=[f'TRY(check_status("{p.name}", {p.name}));'])
    given, ignore = f"{p.name}_given", "MPI_STATUSES_IGNORE" if p.is_array else "MPI_STATUS_IGNORE"
    needed = f" && ({p.length}) > 0" if p.length else ""
    return Crossing(True, [f"MPI_Status *{p.name} = {given} == {ignore} ? NULL : {given};"],
                    [f'if ({given} != {ignore}{needed}) TRY(check_pointer("{p.name}", {given}));'])


def cross_array(p: Parameter) -> Crossing:
    crossing = Crossing(converted=p.basic.shape is Shape.WIDE and p.direction == "in")
    given = f"{p.name}_given" if crossing.converted else p.name
    if crossing.converted:
        crossing.declare.append(f"struct integers {p.name} = {{{given}, sizeof *{given}}};")
    if not p.length:
        return crossing
    crossing.check += [f"if (({p.length}) > 0) {check}" for check in pointer_check(p, given)]
    label, element, steps = f'element_name("{p.name}", i)', f"{given}[i]", []
    if p.basic.shape is Shape.HANDLE and p.direction != "out":
        # or_null speaks of the elements here, so the array itself must still be there.
        crossing.check = [f'if (({p.length}) > 0) TRY(check_pointer("{p.name}", {given}));']
        steps = [f"struct {p.basic.name} *element;", decode_handle(p, element, "element", label)]
        element = "element"
    # The element's name is worth formatting only once its check has failed.
    steps += [f"if (unlikely({quick})) return {named};"
              for quick, named in zip(check_calls(p, '""', element), check_calls(p, label, element))]
    if steps:
        crossing.check.append(f"for (int64_t i = 0, end = {p.length}; i < end; i++) {{ {' '.join(steps)} }}")
    return crossing


def cross_wide_result(p: Parameter, large: bool) -> Crossing:
    given, value = f"{p.name}_given", f"{p.name}_value"
    crossing = Crossing(True, [f"int64_t {value} = 0, *{p.name} = &{value};"], pointer_check(p, given))
    if p.direction == "inout":
        crossing.check += [f"{value} = *{given};", *value_checks(p, value)]
    result = f"narrow_count({value})" if p.c_type(large) == "int" else value
    crossing.finish.append(f"if (!error && {given}) *{given} = {result};")
    return crossing


def cross(p: Parameter, large: bool, owns_errors: bool) -> Crossing:
    shape = p.basic.shape
    if shape is Shape.STATUS:
        return cross_status(p)
    if p.is_array:
        return cross_array(p)
    if shape is Shape.HANDLE:
        return cross_handle(p, owns_errors)
    if shape is Shape.WIDE and p.direction != "in":
        return cross_wide_result(p, large)
    if shape is Shape.POINTER and p.direction != "in":
        return Crossing(True, [f"void **{p.name} = {p.name}_given;"], pointer_check(p, p.name))
    if shape is Shape.INT and p.direction != "in":
        return Crossing(check=pointer_check(p, p.name) + value_checks(p, f"*{p.name}"))
    return Crossing(check=pointer_check(p, p.name) * (shape is Shape.STRING) + value_checks(p, p.name))


def check_order(p: Parameter, owner: Parameter | None) -> tuple[bool, int, bool]:
    """A check may rely on the parameters that sort before its own."""
    stage = 2 if p.is_array or p.basic.shape is Shape.BUFFER else 0 if p.basic.shape is Shape.HANDLE else 1
    return p is not owner, max(stage, bool(p.condition)), bool(p.condition)


def buffers_of(function: Function) -> list[Parameter]:
    """The buffers whose data the call moves. Without a datatype, a buffer is only an address."""
    has_type = any(p.basic.name == "type" for p in function.parameters)
    return [p for p in function.parameters if p.basic.shape is Shape.BUFFER and has_type]


def call_with_buffers(function: Function, buffers: list[Parameter]) -> str:
    """The call is written twice, so that the compiler leaves all tests of kinds out of the usual one."""
    is_message = (not function.form and any(p.basic.name in ("comm", "message") for p in function.parameters)
                  and all(p.checks for p in buffers))
    begin = f"entry_begin_buffers({buffers[0].name}, {buffers[-1].name})" if is_message else "entry_begin_any_buffers()"
    request = next((p.name for p in function.parameters if p.basic.name == "request" and p.direction == "out"), "NULL")
    return f"""int error;
    if (memory_has_kinds()) {{
        struct memory_use use = {begin};
        error = entry_end_buffers(&use, {function.expression}, {request});
    }} else {{
        error = {function.expression};
    }}"""


def core_call(function: Function) -> str:
    if buffers := buffers_of(function):
        return call_with_buffers(function, buffers)
    if query := QUERY.fullmatch(function.expression):
        return f"*{query[1]} = {query[2]};\n    int error = MPI_SUCCESS;"
    return f"int error = {function.expression};"


def checked_call(function: Function, attributes: str) -> str:
    owner = next((p for p in function.parameters
                  if p.basic.name in ERROR_OWNERS and p.direction != "out" and not p.is_array), None)
    crossings = {p: cross(p, function.large, p is owner) for p in function.parameters}
    declarations = [p.declaration(function.large, p.name + "_given" * c.converted) for p, c in crossings.items()]
    lines = [f"enum {{ large = {int(function.large)} }};", *(line for c in crossings.values() for line in c.declare)]
    if function.flags.get("errors", "return") != "return":
        lines.append(f"*owner = {function.flags['errors']};")
    for p in sorted(function.parameters, key=lambda p: check_order(p, owner)):
        checks = crossings[p].check
        lines += [f"if ({p.condition}) {{ {' '.join(checks)} }}"] if p.condition and checks else checks
    if function.form:
        lines.append(f"struct coll_form form = {function.form};")
    lines += [core_call(function), *(line for c in crossings.values() for line in c.finish), "return error;"]
    body = "".join(f"    {line}\n" for line in lines)
    inline = "ALWAYS_INLINE" if attributes == "ENTRY_HOT" else f"inline {attributes}"
    return (f"static {inline} int checked_{function.name}"
            f"({', '.join(['struct object **owner', *declarations])}) {{\n{body}}}\n")


def lock_for(function: Function) -> str:
    """The expression that chooses the call's lock."""
    choice = function.flags.get("lock", "all")
    if function.form:
        choice = "all" if "PERSISTENT" in function.form else "comm"
    if fixed := {"all": "ALL_LOCKS", "main": "MAIN_LOCK", "any": "entry_any_lock()"}.get(choice):
        return fixed
    p = next((p for p in function.parameters if p.basic.name == choice and p.direction != "out"), None)
    if p is None or choice not in ("comm", "request", "message"):
        raise SpecError(f"{function.name} has no parameter whose lock is '{choice}'")
    if p.is_array:
        return f"entry_lock_of_requests({p.length}, {p.name})"
    handle = p.name if p.direction == "in" else f"({p.name} ? *{p.name} : {null_handle(p)})"
    return f"entry_lock_of(HANDLE_{choice.upper()}, handle_decode_{choice}({handle}))"


def entry_point(function: Function, abi: Abi) -> str:
    name, flags = function.name, function.flags
    attributes = "ENTRY_HOT" if "hot" in flags or "returns" in flags else "ENTRY_COMPACT"
    has_mpix_name = abi.has_mpix_persistent_names and "PERSISTENT" in function.form and not function.large
    alias = "".join(f'EXPORT {attributes} {function.prototype(prefix)} '
                    f'__attribute__((weak, alias("P{function.symbol}")));\n'
                    for prefix in ["MPI_", *["MPIX_", "PMPIX_"] * has_mpix_name])
    if "returns" in flags:
        return f"EXPORT {attributes} {function.prototype('PMPI_')} {{ return {function.expression}; }}\n{alias}"
    arguments = ", ".join(["&owner", *(p.name for p in function.parameters)])
    returns_errors = flags.get("errors") == "return"
    leave = "entry_leave_returning(lock, error)" if returns_errors else "entry_leave(lock, error, owner)"
    return f"""{checked_call(function, attributes)}{announcer(function)}
EXPORT {attributes} {function.prototype("PMPI_")} {{
    struct object *owner = NULL;
    struct lock *lock = {lock_for(function)};
    if (unlikely(entry_enter(lock, "{function.title}", __builtin_return_address(0)))) {{
        {"memory_look(); " * bool(buffers_of(function))}{announcement(function)};
    }}
    int error = checked_{name}({arguments});
    return {leave};
}}
{alias}"""


def entry_source(chapter: Chapter, abi: Abi) -> str:
    includes = "".join(f'#include "{path}"\n' for path in ["entry/buffers.h", "entry/entry.h", *chapter.includes])
    entries = (entry_point(function, abi) for function in chapter.functions if function.exists_in(abi))
    return "\n".join([f"/* Generated from spec/functions/{chapter.name}.spec. */\n{includes}", *entries])
