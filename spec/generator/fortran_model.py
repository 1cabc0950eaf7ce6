"""What a C function's parameters are in Fortran."""
import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from .abis import Abi
from .model import BASICS, Function, Parameter, Shape, SpecError

WITHOUT_BINDING = re.compile(r"T_\w+|\w+_(to|from)int")
NOT_IN_F08 = re.compile(r"Attr_\w+|Keyval_\w+|Address|Errhandler_(create|get|set)"
                        r"|Type_(extent|lb|ub|hvector|hindexed|struct)")
INTEGER_KINDS = {"int": "", "MPI_Aint": "MPI_ADDRESS_KIND", "MPI_Offset": "MPI_OFFSET_KIND",
                 "MPI_Count": "MPI_COUNT_KIND"}


class Role(Enum):
    INTEGER = auto()
    LOGICAL = auto()
    HANDLE = auto()
    STATUS = auto()
    STRING = auto()
    WORDS = auto()  # an array of strings
    CHOICE = auto()  # a buffer of any type
    ADDRESS = auto()  # one that the call gives
    CALLBACK = auto()
    ABSENT = auto()


@dataclass(frozen=True)
class Argument:
    parameter: Parameter
    role: Role
    c_type: str = "int"
    bounds: str = ""  # of an array
    by_reference: bool = False  # C takes a pointer although it is an input

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def is_input(self) -> bool:
        return self.parameter.direction == "in"


def as_output(p: Parameter) -> Parameter:
    return replace(p, direction="inout")


def opaque_argument(p: Parameter, large: bool) -> Argument:
    """The spec gives only the C type of these."""
    c_type = p.declaration(large, "").strip()
    if callback := re.fullmatch(r"(MPI_\w+_function(?:_c)?) \*", c_type):
        return Argument(p, Role.CALLBACK, callback[1])
    match p.basic.name:
        case "argc_pointer" | "argv_pointer" | "varargs": return Argument(p, Role.ABSENT)
        case "comm_bits": return Argument(replace(p, basic=BASICS["comm"]), Role.HANDLE, "MPI_Comm")
        case "partition_length": return Argument(p, Role.INTEGER, "MPI_Count")
        case "callback_state": return Argument(p, Role.INTEGER, "MPI_Aint", by_reference=True)
        case "rank_ranges": return Argument(p, Role.INTEGER, bounds="3, *")
        case "edge_weights": return Argument(p, Role.INTEGER, bounds="*")
        case "edge_weights_result": return Argument(as_output(p), Role.INTEGER, bounds="*")
        case "words": return Argument(p, Role.WORDS, bounds="*")
        case "word_lists": return Argument(p, Role.WORDS, bounds="count, *")
    raise SpecError(f"the kind '{p.basic.name}' has no form in Fortran; give it one, or flag the function c_only")


def argument(p: Parameter, large: bool) -> Argument:
    if p.basic.shape is Shape.OPAQUE:
        return opaque_argument(p, large)
    if "logical_bytes" in p.kinds:
        return Argument(as_output(p), Role.LOGICAL)
    roles = {Shape.INT: Role.LOGICAL if p.basic.name == "logical" else Role.INTEGER, Shape.WIDE: Role.INTEGER,
             Shape.HANDLE: Role.HANDLE, Shape.STATUS: Role.STATUS, Shape.STRING: Role.STRING,
             Shape.BUFFER: Role.CHOICE, Shape.POINTER: Role.CHOICE if p.direction == "in" else Role.ADDRESS}
    return Argument(p, roles[p.basic.shape], p.c_type(large), "*" * p.is_array)


@dataclass(frozen=True)
class Binding:
    """One function as Fortran sees it."""
    function: Function
    c_arguments: tuple[Argument, ...]

    @property
    def arguments(self) -> list[Argument]:
        return [a for a in self.c_arguments if a.role is not Role.ABSENT]

    @property
    def name(self) -> str:
        return self.function.title

    @property
    def is_large(self) -> bool:
        """Only mpi_f08 has these."""
        return self.name.endswith("_c")

    @property
    def in_f08(self) -> bool:
        return not NOT_IN_F08.fullmatch(self.function.name)

    @property
    def f08_suffix(self) -> str:
        return "_f08ts" if self.has(Role.CHOICE) else "_f08"

    @property
    def result(self) -> str:
        """The C type of a Fortran function's value. MPI_Pcontrol has neither that nor ierror."""
        return self.function.flags.get("returns", "").removeprefix("int")

    @property
    def has_ierror(self) -> bool:
        return "returns" not in self.function.flags

    @property
    def gives_request(self) -> bool:
        return any(a.c_type == "MPI_Request" and a.parameter.direction == "out" for a in self.arguments)

    @property
    def keeps_buffers(self) -> bool:
        """They stay in use after the call, and no request tells exactly for how long."""
        if re.search("_begin|attach|^P(send|recv)_init", self.function.name):
            return True
        return any(a.c_type == "MPI_Win" for a in self.arguments) and not self.gives_request

    @property
    def needs_addresses(self) -> bool:
        """The addresses of its buffers matter after the call, so a copy made by the compiler will not do."""
        lasts = self.gives_request or self.keeps_buffers or bool(re.search("_end|Get_address", self.name))
        return lasts and self.has(Role.CHOICE)

    def has(self, role: Role) -> bool:
        return any(a.role is role for a in self.arguments)

    def signature(self) -> list[str]:
        """Equal for two bindings that Fortran cannot tell apart, since its three wide kinds are one."""
        return [re.sub("MPI_(Aint|Offset|Count)", "wide", a.c_type) for a in self.arguments]


def profiled_name(specific: str, abi: Abi) -> str:
    family, _, name = specific.partition("_")
    return abi.f08_profiling_prefix.format(family[3:].upper()) + name


def bindings_of(functions: list[Function]) -> list[Binding]:
    chosen = {f.title: f for f in sorted(functions, key=lambda f: f.is_private)
              if "c_only" not in f.flags and not WITHOUT_BINDING.fullmatch(f.name)}
    every = {name: Binding(f, tuple(argument(p, f.large) for p in f.parameters)) for name, f in chosen.items()}
    return [b for name, b in every.items() if not b.is_large or b.signature() != every[name[:-2]].signature()]
