"""Reads the files of the specification."""
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .abis import ABIS, Abi
from .model import BASICS, Basic, Chapter, Check, Constant, Function, Parameter, Shape, SpecError

FLAGS = {"anytime", "collective", "hot", "lock", "returns", "errors", "abi", "family", "c_only"}
KIND_USE = re.compile(r"(?:(?P<direction>out|inout) )?(?P<kind>\w+)(?:\((?P<arguments>.*?)\))?"
                      r"(?:\[(?P<length>.*?)\])?(?P<nullable> or_null)?"
                      r"(?: where (?P<check>\w+)(?:\((?P<check_arguments>.*?)\))?)?(?: if (?P<condition>.+))?")


def statements(path: Path) -> list[str]:
    """The file's statements, each on one line and without comments."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8"))
    return [" ".join(part.split()) for part in re.split(r"\n(?=\S)", text) if part.strip()]


def match(pattern: str | re.Pattern[str], text: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, text):
        return found
    raise SpecError(f"cannot read '{text}'")


def split_list(text: str | None) -> tuple[str, ...]:
    """Splits at the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in text or "":
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return tuple(part.strip() for part in parts if part.strip())


class Vocabulary:
    """The kinds and groups that the files declare."""

    def __init__(self) -> None:
        self.definitions: dict[tuple[str, str], str] = {}

    def define(self, statement: str) -> None:
        sort, name, definition = match(r"(kind|group) (\w+) = (.+)", statement).groups()
        if (sort, name) in self.definitions or (sort == "kind" and name in BASICS):
            raise SpecError(f"{sort} '{name}' is declared twice")
        self.definitions[sort, name] = definition

    def look_up(self, sort: str, name: str) -> str:
        if (sort, name) not in self.definitions:
            raise SpecError(f"unknown {sort} '{name}'")
        return self.definitions[sort, name]

    def of_kind(self, name: str, kind: str) -> Parameter:
        if kind in BASICS:
            return Parameter(name, BASICS[kind], (kind,))
        definition = self.look_up("kind", kind)
        if opaque := re.fullmatch(r'c "(.+?)"(?: large "(.+)")?', definition):
            return Parameter(name, Basic(kind, Shape.OPAQUE, opaque[1], opaque[2] or ""), (kind,))
        parent = self.parameter(name, definition)
        return replace(parent, kinds=(*parent.kinds, kind))

    def parameter(self, name: str, text: str) -> Parameter:
        use = match(KIND_USE, text)
        kind = self.of_kind(name, use["kind"])
        checks = [replace(c, arguments=c.arguments + split_list(use["arguments"])) for c in kind.checks]
        if use["check"]:
            checks.append(Check(use["check"], split_list(use["check_arguments"])))
        return replace(kind, direction=use["direction"] or kind.direction, checks=tuple(checks),
                       length=kind.length if use["length"] is None else use["length"],
                       nullable=kind.nullable or bool(use["nullable"]), condition=use["condition"] or kind.condition)

    def parameters(self, text: str) -> Iterator[Parameter]:
        for item in split_list(text):
            if group := re.fullmatch(r"@(\w+)(?: if (.+))?", item):
                for member in self.parameters(self.look_up("group", group[1])):
                    both = group[2] and member.condition and f"({group[2]}) && ({member.condition})"
                    yield replace(member, condition=both or group[2] or member.condition)
            else:
                name, use = match(r"(\w+): (.+)", item).groups()
                yield self.parameter(name, use)


def collective_forms(function: Function, vocabulary: Vocabulary) -> list[Function]:
    request = vocabulary.parameter("request", "out request")
    info = vocabulary.parameter("info", "info or_null")
    return [replace(function, form="{.mode = COLL_BLOCKING}"),
            replace(function, name=f"I{function.name.lower()}", parameters=(*function.parameters, request),
                    form="{.mode = COLL_NONBLOCKING, .request = request}"),
            replace(function, name=f"{function.name}_init", parameters=(*function.parameters, info, request),
                    form="{.mode = COLL_PERSISTENT, .request = request, .info = info}")]


def functions(statement: str, vocabulary: Vocabulary) -> Iterator[Function]:
    """Every C function that one declaration stands for."""
    head, _, expression = statement.partition(" -> ")
    name, listed, flag_text = match(r"(\w+)\((.*?)\)((?: (?:\w+=\S+|\w+))*)", head).groups()
    flags = {flag.partition("=")[0]: flag.partition("=")[2] for flag in flag_text.split()}
    if not expression or flags.keys() - FLAGS:
        raise SpecError(f"{name} has an unknown flag, or no '->'")
    parameters = tuple(vocabulary.parameters(listed))
    if expression.isidentifier():
        expression += f"({', '.join(p.name for p in parameters)})"
    declared = Function(name, parameters, expression, flags)
    for function in collective_forms(declared, vocabulary) if "collective" in flags else [declared]:
        yield function
        if any(p.basic.large_c_type for p in parameters):
            yield replace(function, name=f"{function.name}_c", large=True)


def read_chapters(spec: Path) -> list[Chapter]:
    files = {path: statements(path) for path in sorted(spec.glob("functions/*.spec"))}
    vocabulary, chapters = Vocabulary(), []
    for statement in (s for lines in files.values() for s in lines if s.startswith(("kind ", "group "))):
        vocabulary.define(statement)
    for path, lines in files.items():
        chapter = Chapter(path.stem)
        for statement in lines:
            if statement.startswith("include "):
                chapter.includes += statement.split()[1:]
            elif not statement.startswith(("kind ", "group ")):
                try:
                    chapter.functions += functions(statement, vocabulary)
                except SpecError as error:
                    raise SpecError(f"{path}: {statement[:40]}...: {error}") from None
        chapters.append(chapter)
    return chapters


def read_constants(spec: Path, abi: Abi) -> list[Constant]:
    """Those that the ABI has."""
    constants, c_type = [], ""
    for statement in statements(spec / "constants.txt"):
        if statement.startswith("["):
            c_type = statement.strip("[]")
            continue
        name, *values = statement.split()
        if (value := dict(zip(ABIS, values, strict=True))[abi.name]) != "-":
            symbol, _, value = value.rpartition(":")
            constants.append(Constant(name, c_type, value, symbol))
    return constants
