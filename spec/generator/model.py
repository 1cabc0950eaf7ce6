"""What the specification says, after groups, kinds and twins have been expanded."""
from dataclasses import dataclass, field
from enum import Enum, auto

from .abis import Abi


class SpecError(Exception):
    """A mistake in the specification."""


class Shape(Enum):
    """How a value crosses from the program into the core."""
    INT = auto()
    WIDE = auto()
    BUFFER = auto()
    POINTER = auto()
    STRING = auto()
    STATUS = auto()
    HANDLE = auto()
    OPAQUE = auto()


@dataclass(frozen=True)
class Basic:
    """A kind that the generator knows by itself."""
    name: str
    shape: Shape
    c_type: str
    large_c_type: str = ""


HANDLES = {"comm": "MPI_Comm", "type": "MPI_Datatype", "group": "MPI_Group", "op": "MPI_Op", "info": "MPI_Info",
           "errhandler": "MPI_Errhandler", "request": "MPI_Request", "message": "MPI_Message", "win": "MPI_Win",
           "file": "MPI_File", "session": "MPI_Session"}

BASICS = {basic.name: basic for basic in [
    Basic("int", Shape.INT, "int"),
    Basic("logical", Shape.INT, "int"),
    Basic("index", Shape.INT, "int"),
    Basic("count", Shape.WIDE, "int", "MPI_Count"),
    Basic("displacement", Shape.WIDE, "int", "MPI_Aint"),
    Basic("byte_count", Shape.WIDE, "MPI_Aint", "MPI_Count"),
    Basic("aint", Shape.WIDE, "MPI_Aint"),
    Basic("offset", Shape.WIDE, "MPI_Offset"),
    Basic("large_count", Shape.WIDE, "MPI_Count"),
    Basic("buffer", Shape.BUFFER, "void"),
    Basic("pointer", Shape.POINTER, "void"),
    Basic("string", Shape.STRING, "char"),
    Basic("status", Shape.STATUS, "MPI_Status"),
    *(Basic(name, Shape.HANDLE, c_type) for name, c_type in HANDLES.items()),
]}


@dataclass(frozen=True)
class Check:
    function: str
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Parameter:
    name: str
    basic: Basic
    kinds: tuple[str, ...] = ()  # from the basic kind to the one that the declaration names
    direction: str = "in"
    length: str | None = None  # "" for an array of unstated length
    nullable: bool = False
    checks: tuple[Check, ...] = ()
    condition: str = ""

    @property
    def is_array(self) -> bool:
        return self.length is not None

    def c_type(self, large: bool) -> str:
        return large and self.basic.large_c_type or self.basic.c_type

    def declaration(self, large: bool, name: str) -> str:
        c_type, shape = self.c_type(large), self.basic.shape
        const = "const " if self.direction == "in" else ""
        if shape is Shape.OPAQUE:
            return c_type % name if "%s" in c_type else f"{c_type} {name}".replace("* ", "*")
        if shape is Shape.POINTER:
            return f"void *{name}"
        # MPI_STATUSES_IGNORE is no array, and compilers would warn if the prototype promised one.
        if self.is_array and shape is not Shape.STATUS:
            return f"{const}{c_type} {name}[]"
        if shape in (Shape.BUFFER, Shape.STRING, Shape.STATUS) or self.direction != "in":
            return f"{const}{c_type} *{name}"
        return f"{c_type} {name}"


@dataclass(frozen=True)
class Function:
    """One C function, without its MPI_ or PMPI_ prefix."""
    name: str
    parameters: tuple[Parameter, ...]
    expression: str
    flags: dict[str, str]
    large: bool = False
    form: str = ""  # of a collective: the C expression for its struct coll_form

    def exists_in(self, abi: Abi) -> bool:
        return abi.name in self.flags.get("abi", abi.name).split(",")

    @property
    def family(self) -> str:
        return self.flags.get("family", "MPI")

    @property
    def symbol(self) -> str:
        return f"{self.family}_{self.name}"

    @property
    def is_private(self) -> bool:
        """It serves Weft's bindings, and is not in mpi.h."""
        return self.family == "WEFT"

    @property
    def title(self) -> str:
        """The name that the program used."""
        return f"MPI_{self.name}" if self.is_private else self.symbol

    def prototype(self, prefix: str) -> str:
        """`prefix` is MPI_ or PMPI_, and takes the function's family."""
        prefix = prefix.replace("MPI", self.family)
        parameters = ", ".join(p.declaration(self.large, p.name) for p in self.parameters)
        return f"{self.flags.get('returns', 'int')} {prefix}{self.name}({parameters or 'void'})"


@dataclass
class Chapter:
    """One file of the specification."""
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


@dataclass(frozen=True)
class Constant:
    name: str
    c_type: str
    value: str
    symbol: str = ""  # of the object whose address is this handle; `value` is then its integer
