"""What the user's code may do before an import, as far as its text shows.

A journal says what the last run did. But a script that computes a variable, or sets it only on a condition,
may do otherwise next time, and a seed or a patch leaves no trace in a journal. Each such place is a doubt.
"""

import _ast

from heddle_process import ARGUMENTS, signature
from heddle_record import import_lines, outline, source_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator  # noqa: UP035

    # A kind, and the name of the variable or package.
    Doubt = tuple[str, str]

# The kinds of doubt: about one variable, or about any; a generator has been seeded; a package has been
# configured; PyTorch makes other tensors; the interpreter itself has been changed.
VARIABLE, ANY_VARIABLE, SEED, PACKAGE, TENSORS, INTERPRETER = "variable any seed package tensors interpreter".split()  # noqa: SIM905
# The script has used a module; it may not make the import at all; it has given the root logger a handler.
USE, CONDITION, ROOT_LOGGER = "use", "condition", "root logger"
# It has called one of SETTERS. An import that calls the same must have the last word, even with the default value.
SETTER = "setter"
SETTERS = {
    "set_num_threads": "torch",
    "setrecursionlimit": "sys",
    "setswitchinterval": "sys",
    "setdefaulttimeout": "socket",
}

CALLS = {
    ANY_VARIABLE: ("load_dotenv",),
    TENSORS: ("set_default_dtype", "set_default_device", "set_default_tensor_type"),
    INTERPRETER: ("sched_setaffinity", "cpu_affinity", "setdlopenflags", "CDLL", "LoadLibrary", "monkey", "meta_path"),
}
# The calls and settings of a package that no import depends on.
HARMLESS = {
    *("set_num_threads", "set_num_interop_threads", "init_process_group", "set_device", "barrier"),
    *("is_available", "device_count", "device", "getLogger", "get_logger", "filterwarnings"),
}
# The parts of Python's library whose settings a package may go by.
CONFIGURABLE = ("logging", "multiprocessing", "locale", "decimal", "tempfile")
# The calls that may configure any logger.
LOGGING = ("setLevel", "addHandler", "removeHandler", "addFilter", "dictConfig", "fileConfig")
GROUP_CALLS = ("setsid", "setpgrp", "setpgid", "killpg", "getpgrp", "getpgid", "getsid")
DEFINITIONS = ("FunctionDef", "AsyncFunctionDef", "ClassDef")


def kind(node: "Any") -> str:
    return type(node).__name__


def walk(node: "Any") -> "Iterator[Any]":
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending.extend(node)
        elif isinstance(node, _ast.AST):
            pending.extend(getattr(node, field, None) for field in node._fields)
            yield node


def text_of(node: "Any") -> "str | None":
    if kind(node) == "Index":  # Before 3.9.
        node = node.value
    value = vars(node).get("s", vars(node).get("value")) if kind(node) in ("Str", "Constant") else None
    return value if isinstance(value, str) else None


class Source:
    """One file of the user's."""

    def __init__(self, path: str, command: str) -> None:
        self.signature = signature(path)
        text = source_of(path, command)
        self.outline, self.import_lines = outline(text), import_lines(text)
        try:
            tree: Any = compile(text, path, "exec", _ast.PyCF_ONLY_AST)
            body = tree.body
        except (SyntaxError, ValueError):
            body = []
        # Each name that stands for something imported, with its full name.
        self.aliases: dict[str, list[str]] = {}
        for node in sorted(walk(body), key=lambda node: getattr(node, "lineno", 0)):
            self.note_alias(node)
        self.outer_imports = {node.lineno for node in body if kind(node) in ("Import", "ImportFrom")}
        self.uses_groups = any(self.dotted(node)[-1] in GROUP_CALLS for node in walk(body))
        # A decorator may call what it is given, whatever else does.
        self.decorated = {node.name for node in body if getattr(node, "decorator_list", None)}
        # For each statement: its line, the name that it defines, the names that it uses, and its doubts.
        self.statements = [
            (
                statement.lineno,
                statement.name if kind(statement) in DEFINITIONS else None,
                {getattr(node, "id", None) or getattr(node, "attr", "") for node in walk(statement)},
                [] if self.is_plain(statement) else list(self.doubts_in(statement)),
            )
            for statement in body
        ]

    def note_alias(self, node: "Any") -> None:
        if kind(node) == "Import":
            for alias in node.names:
                parts = alias.name.split(".")
                self.aliases[alias.asname or parts[0]] = parts if alias.asname else parts[:1]
        elif kind(node) == "ImportFrom":
            for alias in node.names:
                self.aliases[alias.asname or alias.name] = (node.module or "").split(".") + [alias.name]
        elif kind(node) == "Assign" and kind(node.targets[0]) == "Name" and self.is_environ(node.value):
            self.aliases[node.targets[0].id] = ["os", "environ"]

    def dotted(self, node: "Any") -> "list[str]":
        """The parts of an expression such as a.b.c. The first is empty unless it is something imported."""
        if kind(node) == "Attribute":
            return self.dotted(node.value) + [node.attr]
        return self.aliases.get(node.id, ["", node.id]) if kind(node) == "Name" else [""]

    def is_environ(self, node: "Any") -> bool:
        return self.dotted(node)[-1] in ("environ", "environb")

    def is_plain(self, statement: "Any") -> bool:
        """Whether it gives a variable the same value in every run, which the journal therefore has."""
        if kind(statement) == "Assign" and len(statement.targets) == 1 and kind(statement.targets[0]) == "Subscript":
            owner, parts = statement.targets[0].value, [statement.targets[0].slice, statement.value]
        elif kind(statement) == "Expr" and getattr(getattr(statement.value, "func", None), "attr", "") == "setdefault":
            owner, parts = statement.value.func.value, statement.value.args
        else:
            return False
        return self.is_environ(owner) and all(text_of(part) is not None for part in parts)

    def doubts_in(self, statement: "Any") -> "Iterator[tuple[int, Doubt]]":
        for node in walk(statement):
            doubts: Any = ()
            if kind(node) == "Call":
                doubts = self.doubts_of_call(node)
            elif kind(node) == "Name" and node.id in self.aliases:
                doubts = [(USE, self.aliases[node.id][0])]
            elif kind(node) in ("Subscript", "Attribute") and kind(node.ctx) != "Load":
                doubts = [self.doubt_of_assignment(node)]
            for doubt in doubts:
                yield node.lineno, doubt

    def doubts_of_call(self, call: "Any") -> "Iterator[Doubt]":
        name = self.dotted(call.func)
        owner, method = name[-2:-1], name[-1]
        if method in ("putenv", "unsetenv") or owner in (["environ"], ["environb"]):
            if method in ("update", "__ior__"):
                keys = [key for given in call.args for key in getattr(given, "keys", [None])]
                yield from (variable(key) for key in [text_of(key) for key in keys] + [k.arg for k in call.keywords])
            elif method not in ("get", "copy", "items", "keys", "values"):
                yield variable(text_of(call.args[0]) if call.args else None)
        elif name[:2] == ["sys", "argv"]:
            yield VARIABLE, ARGUMENTS
        elif "seed" in method.lower() or method in ("setstate", "set_state", "set_rng_state"):
            yield SEED, ""
        if method in SETTERS:
            yield SETTER, method
        if method in LOGGING:
            yield PACKAGE, "logging"
        elif name[0] not in CONFIGURABLE or method.startswith(("set", "disable")):
            yield configuring(name)
        elif name[0] == "logging" and method not in HARMLESS:
            yield ROOT_LOGGER, ""
        yield from ((doubt, "") for doubt, words in CALLS.items() if any(part in words for part in name))

    def doubt_of_assignment(self, target: "Any") -> "Doubt":
        is_item = kind(target) == "Subscript"
        name = self.dotted(target.value if is_item else target)
        if name[-1] in ("environ", "environb"):
            return variable(text_of(target.slice) if is_item else None)
        if name[:2] == ["sys", "argv"]:
            return VARIABLE, ARGUMENTS
        if name[0] in ("sys", "builtins", "os", "time") and name[-1] not in ("path", "dont_write_bytecode"):
            return INTERPRETER, ""
        return configuring(name)


def configuring(name: "list[str]") -> "Doubt":
    return PACKAGE, "" if "seed" in name[-1] or any(part in HARMLESS for part in name) else name[0]


def variable(name: "str | None") -> "Doubt":
    return (VARIABLE, name) if name else (ANY_VARIABLE, "")


def doubts_before(site: "dict[str, int]", sources: "dict[str, Source]") -> "set[Doubt]":
    """The doubts in all that can have run before an import: the statements above it, and what those may call."""
    doubts: set[Doubt] = set()
    used: set[str] = set()
    definitions = []
    for path, source in sources.items():
        ends = source.import_lines[site[path] :][:1] if site.get(path, -1) >= 0 else []
        # An import within a function runs when that is called, which may be from the file's last line.
        holders = [name for line, name, _, _ in source.statements if ends and line <= ends[0]][-1:]
        end = ends[0] if holders == [None] else float("inf")
        if path in site and not source.outer_imports.intersection(ends):
            doubts.add((CONDITION, ""))
        for start, name, names, found in source.statements:
            if name and start <= end:
                definitions.append((name, names, found))
                used |= {name} & source.decorated
            elif start <= end:
                used |= names
                doubts.update(doubt for line, doubt in found if line <= end)
        used |= {parts[-1] for alias, parts in source.aliases.items() if alias != parts[-1]}
    # A definition runs only if its name is used, be it to hand it to a library.
    while any(name in used for name, _, _ in definitions):
        for name, names, found in definitions:
            if name in used:
                used |= names
                doubts.update(doubt for _, doubt in found)
                definitions.remove((name, names, found))
                break
    return doubts
