"""usage: wrappers.py OUTPUT. Writes the MPI functions of mirror.h's library, for the standard ABI."""
import re
import sys
from pathlib import Path

from generator.__main__ import SPEC
from generator.abis import ABIS
from generator.entry import buffers_of
from generator.parse import read_chapters

# The specification's conditions speak of the core's objects.
IN_MPI_TERMS = {"&comm->team": "comm", "comm->team.rank": "rank_in(comm)", "op_no_op": "MPI_NO_OP"}
REQUEST_ACTIONS = {"STARTS": "Start|Pready", "COMPLETES": "Wait|Test(?!_)", "PEEKS": "Request_get_status|Parrived",
                   "FREES": "Request_free"}


def for_blocks(number, count, datatype, extents="0", displacement="0"):
    return f"for (int i = 0; i < {number}; i++) reach_add(&reach, {count}, {datatype}, {extents}, {displacement});"


def reach_of(function, buffer):
    """The statement that finds what the buffer reaches."""
    if function.name.lower().removeprefix("i").startswith("reduce_scatter"):
        each = "recvcount" if "_block" in function.name else "recvcounts[i]"
        return ("MPI_Count total = 0;\n        for (int i = 0; i < coll_local_size(comm); i++) if (" +
                ("true" if buffer.name == "sendbuf" else "sendbuf == MPI_IN_PLACE || i == rank_in(comm)") +
                f") total += {each};\n        " + for_blocks(1, "total", "datatype"))
    if blocks := re.search(rf"BLOCKS(_[VW])?\({buffer.name}, ([^)]*)\)", function.expression):
        count, *places, datatype = blocks[2].split(", ")
        number = ("peer_count" if "eighbor" not in function.name else
                  "source_count" if buffer.direction == "out" else "destination_count") + "(comm)"
        if blocks[1] == "_W":
            return for_blocks(number, f"{count}[i]", f"{datatype}[i]", displacement=f"{places[0]}[i]")
        if blocks[1] == "_V":
            return for_blocks(number, f"{count}[i]", datatype, f"{places[0]}[i]")
        return for_blocks(number, count, datatype, f"i * (MPI_Count){count}")
    if not buffer.checks:
        return for_blocks(1, buffer.name.replace("buf", "size"), "MPI_BYTE")
    count, datatype = buffer.checks[0].arguments
    partitioned = any(p.name == "partitions" for p in function.parameters)
    return for_blocks(1, f"(MPI_Count)partitions * {count}" if partitioned else count, datatype)


def with_buffers(function, call):
    lines, names = ["struct mirror *list = NULL;"], [p.name for p in function.parameters]
    for buffer in buffers_of(function):
        condition = buffer.condition or "true"
        for core, public in IN_MPI_TERMS.items():
            condition = condition.replace(core, public)
        lines.append(f"if ({condition}) {{\n        struct reach reach = {{0}};\n        {reach_of(function, buffer)}\n"
                     f"        {buffer.name} = mirror_create(&list, {buffer.name}, reach);\n    }}")
    if "request" in names:
        ending = f"mirrors_await_request(list, {call}, request, {int('_init' in function.name)})"
    elif "win" in names:
        ending = f"mirrors_await_object(list, {call}, (uintptr_t)win, target_rank)"
    elif "_begin" in function.name:
        ending = f"mirrors_await_object(list, {call}, (uintptr_t)fh, 0)"
    else:
        ending = f"mirrors_end(list, {call})"
    return [*lines, f"return {ending};"]


def with_requests(function, call, action):
    p = next(p for p in function.parameters if p.basic.name == "request")
    count, handles = p.length or 1, p.name if p.is_array or p.direction != "in" else f"&{p.name}"
    return [f"MPI_Request *before = mirrors_before_requests({action}, {count}, {handles});",
            f"return mirrors_after_requests({action}, {call}, {count}, before, {handles});"]


def body(function):
    """No statements for a function that needs no wrapper."""
    names = [p.name for p in function.parameters]
    call = f"P{function.symbol}({', '.join(names)})"
    if buffers_of(function):
        return with_buffers(function, call)
    for action, pattern in REQUEST_ACTIONS.items():
        if re.match(pattern, function.name):
            return with_requests(function, call, action)
    if re.fullmatch(r"Win_(fence|complete|unlock.*|flush.*)|File_.*_end", function.name):
        handle, rank = "win" if "win" in names else "fh", "rank" if "rank" in names else "MPI_ANY_SOURCE"
        return [f"return mirrors_complete_object({call}, (uintptr_t){handle}, {rank});"]
    return []


def main():
    functions = [function for chapter in read_chapters(SPEC) for function in chapter.functions
                 if function.family == "MPI" and function.exists_in(ABIS["standard"])]
    wrappers = [f"{function.prototype('MPI_')} {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"
                for function in functions if (lines := body(function))]
    Path(sys.argv[1]).write_text("\n".join(['#include <stddef.h>\n\n#include "gpu/helpers/mirror.h"\n', *wrappers]))


if __name__ == "__main__":
    main()
