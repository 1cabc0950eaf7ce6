"""Writes the part of an entry point that tells src/diagnose about the call; see struct call_facts there.

A parameter's part in a call follows from its name, which the standard fixes.
"""
import re
from collections.abc import Iterator

from .model import Function, Parameter, Shape

QUERY = re.compile(r"(\w+) = (.+)")

ACTIONS = {name: action for action, names in {
    "ACTION_RECEIVE": "Recv Mrecv Sendrecv Sendrecv_replace",
    "ACTION_PROBE": "Probe Mprobe Iprobe Improbe",
    "ACTION_WAIT": "Wait Waitall Waitany Waitsome",
    "ACTION_TEST": "Test Testall Testany Testsome Parrived Request_get_status Request_get_status_all "
                   "Request_get_status_any Request_get_status_some",
    "ACTION_START": "Start Startall",
    "ACTION_PSEND": "Psend_init",
    "ACTION_PRECV": "Precv_init",
    "ACTION_BARRIER": "Barrier",
    "ACTION_WIN_CREATE": "Win_create Win_create_dynamic Win_allocate Win_allocate_shared",
    "ACTION_PUT": "Put Rput",
    "ACTION_GET": "Get Rget",
    "ACTION_ACCUMULATE": "Accumulate Raccumulate Get_accumulate Rget_accumulate Fetch_and_op",
    "ACTION_SWAP": "Compare_and_swap",
    "ACTION_LOCK": "Win_lock Win_lock_all",
    "ACTION_UNLOCK": "Win_unlock Win_unlock_all",
    "ACTION_FLUSH": "Win_flush Win_flush_all",
    "ACTION_FLUSH_LOCAL": "Win_flush_local Win_flush_local_all",
    "ACTION_FENCE": "Win_fence",
    "ACTION_WIN_POST": "Win_post",
    "ACTION_WIN_START": "Win_start",
    "ACTION_WIN_COMPLETE": "Win_complete",
    "ACTION_WIN_WAIT": "Win_wait Win_test",
    "ACTION_WIN_FREE": "Win_free",
}.items() for name in names.split()}

# Parameters that are copied to a member of the facts.
NUMBERS = {"dest": "dest", "target_rank": "dest", "source": "source", "tag": "tag", "sendtag": "tag",
           "assert": "assertion", "lock_type": "lock_type", "target_disp": "target_displacement"}

# Memory that has a size in bytes and no datatype.
SIZES = {"outbuf": "outsize", "inbuf": "insize", "base": "size", "buffer": "size"}


def base_name(function: Function) -> str:
    return function.name.removesuffix("_c")


def scalars(function: Function) -> dict[str, Parameter]:
    return {p.name: p for p in function.parameters if p.direction == "in" and not p.is_array}


def room_of(function: Function, p: Parameter) -> str | None:
    is_memory = p.basic.shape is Shape.BUFFER or (p.basic.shape is Shape.POINTER and p.direction == "in")
    return SIZES[p.name] if is_memory and SIZES.get(p.name) in scalars(function) and not p.checks else None


def buffer_facts(function: Function) -> Iterator[str]:
    """A collective's buffers are left to hooks.collective, which knows where each is significant."""
    given = scalars(function)
    for p in () if function.form else function.parameters:
        for count, datatype in (c.arguments for c in p.checks if c.function == "check_buffer"):
            if datatype not in given or not (count in given or count.isdigit()):
                continue
            if "partitions" in given:
                count = f"(int64_t)((uint64_t){count} * (uint64_t)partitions)"
            peers = {"in": ["dest"], "out": ["source"], "inout": ["dest", "source"]}[p.direction] + ["target_rank"]
            unused = [" && ".join(f"{peer} == MPI_PROC_NULL" for peer in peers if peer in given),
                      "op == MPI_NO_OP" * ("op_no_op" in p.condition)]
            if condition := " || ".join(f"({part})" for part in unused if part):
                count = f"{condition} ? 0 : {count}"
            may_be_short = "source" in given or "message" in (q.name for q in function.parameters) or "fh" in given
            use = "USE_READ" if p.direction == "in" else "USE_RECEIVE" if may_be_short else "USE_WRITE"
            yield f'"{p.name}", {p.name}, {count}, handle_decode_type({datatype}), {use}'
    for p in function.parameters:
        if size := room_of(function, p):
            yield f'"{p.name}", {p.name}, {size}, handle_decode_type(MPI_BYTE), USE_ROOM'


def parameter_facts(function: Function, p: Parameter) -> Iterator[str]:
    kind, is_scalar = p.basic.name, p.name in scalars(function)
    on_window = any(q.basic.name == "win" for q in function.parameters)
    if is_scalar and p.basic.shape in (Shape.INT, Shape.WIDE):
        if member := "dest" if on_window and p.name == "rank" else NUMBERS.get(p.name):
            yield f"{member} = {p.name}"
    elif is_scalar and p.name == kind and kind in ("comm", "win", *["op", "group"] * on_window):
        yield f"{kind} = handle_decode_{kind}({p.name})"
    elif kind == "win" and p.direction == "inout":
        yield f"win = {p.name} ? handle_decode_win(*{p.name}) : 0"
    elif kind == "request" and p.direction != "out" and base_name(function) in ACTIONS:
        yield f"requests = {'&facts->only_request' if is_scalar else p.name}"
        yield f"request_count = {p.length or 1}"
        if is_scalar:
            yield f"only_request = {p.name}"


def member_facts(function: Function) -> Iterator[str]:
    given, action = scalars(function), ACTIONS.get(base_name(function))
    if action:
        yield f"action = {action}"
    for p in function.parameters:
        yield from parameter_facts(function, p)
    if "target_disp" in given:
        yield f"target_count = {'target_count' if 'target_count' in given else 1}"
        yield f"target_type = handle_decode_type({'target_datatype' if 'target_datatype' in given else 'datatype'})"
    if base_name(function).endswith("_all") and function.name.startswith("Win_"):
        yield "dest = CALL_ALL_TARGETS"
    buffers = list(buffer_facts(function))
    yield from (f"buffers[{i}] = (struct call_buffer){{{buffer}}}" for i, buffer in enumerate(buffers))
    if buffers:
        yield f"buffer_count = {len(buffers)}"
    for p in [p for p in function.parameters
              if p.basic.shape is Shape.HANDLE and p.direction == "out" and not p.is_array][:1]:
        yield f"result = {p.name}"
        yield f"result_kind = HANDLE_{p.basic.name.upper()}"


def traits(function: Function) -> str:
    holds = {"CALL_ANYTIME": "anytime" in function.flags,
             "CALL_QUERY": bool(QUERY.fullmatch(function.expression)),
             "CALL_COLLECTIVE": bool(function.form),
             "CALL_PERSISTENT": base_name(function).endswith("_init")}
    terms = [trait for trait in holds if holds[trait]]
    if peers := [f"{peer} == MPI_PROC_NULL" for peer in ("dest", "source") if peer in scalars(function)]:
        terms.append(f"({' && '.join(peers)} ? CALL_HAS_NO_PEER : 0)")
    return " | ".join(terms) or "0"


def announcer(function: Function) -> str:
    """A function of its own, so that the entry point needs no more registers or stack for it."""
    members = "".join(f"    facts->{fact};\n" for fact in member_facts(function))
    parameters = ", ".join(p.declaration(function.large, p.name) for p in needed(function)) or "void"
    return f"""static {"NOINLINE" if "hot" in function.flags else "COLD"} void announce_{function.name}({parameters}) {{
    struct call_facts *facts = entry_enter_slowly({traits(function)});
    if (!facts) return;
{members}    diagnose_enter(facts);
}}
"""


def needed(function: Function) -> list[Parameter]:
    words = set(re.findall(r"\w+", " ".join(fact.partition(" = ")[2] for fact in member_facts(function))))
    return [p for p in function.parameters if p.name in words]


def announcement(function: Function) -> str:
    """The call that an entry point makes on its slow path."""
    return f"announce_{function.name}({', '.join(p.name for p in needed(function))})"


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


def declaring_macros(functions: list[Function]) -> Iterator[str]:
    """For mpicc --check: macros that tell the library how each buffer is declared; see weft/declared.h."""
    yield "#ifdef WEFT_CHECK_DECLARATIONS"
    yield '#include "weft/declared.h"'
    lengths = set()
    for function in functions:
        has_type = any(p.basic.name == "type" for p in function.parameters)
        buffers = [p for p in function.parameters
                   if (p.basic.shape is Shape.BUFFER and has_type) or room_of(function, p)]
        if not buffers:
            continue
        name, names = function.symbol, [f"a{i}" for i in range(len(function.parameters))]
        arguments = (f'WEFT_DECLARED("{name}", {a})' if p in buffers else a for a, p in zip(names, function.parameters))
        lengths.add(len(names))
        yield f"#define WEFT_CALL_{name}({', '.join(names)}) {name}({', '.join(arguments)})"
        yield f"#define {name}(...) WEFT_CHOOSE(WEFT_AFTER_{len(names)}, WEFT_CALL_{name}, {name}, __VA_ARGS__)"
    for length in sorted(lengths):
        yield f"#define WEFT_AFTER_{length}({', '.join(f'a{i}' for i in range(length))}, next, ...) next"
    yield "#endif"
