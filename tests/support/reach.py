"""Works out from the source which definitions can start a process or open a connection, and through which others.

A definition is a top-level function, class or assignment, named like `agents.loop:Mind`. It reaches whatever it names
outside a type annotation, and a class counts as one.
"""

import ast
import copy
from collections import defaultdict
from pathlib import Path

# Each stands for itself and for every name below it.
EFFECTS = (
    *("subprocess.Popen", "subprocess.run", "subprocess.call", "subprocess.check_", "subprocess.get"),
    *("os.exec", "os.spawn", "os.posix_spawn", "os.fork", "os.system", "os.popen", "os.startfile", "pty.spawn"),
    *("pty.fork", "multiprocessing", "concurrent.futures.ProcessPoolExecutor", "psutil.Popen", "webbrowser"),
    *("asyncio.create_subprocess", "asyncio.open_", "anyio.run_process", "anyio.open_process", "anyio.connect"),
    *("socket.socket", "socket.create_connection", "_socket.socket", "http.client", "urllib.request", "smtplib.SMTP"),
    *("httpx2.Client", "httpx2.AsyncClient", "httpx2.stream", "httpx2.request", "httpx2.get", "httpx2.post"),
    *("httpx2.put", "httpx2.patch", "httpx2.delete", "httpx.", "requests.", "urllib3.", "aiohttp.", "websockets."),
    *("ftplib.", "grpc.insecure_channel", "grpc.secure_channel", "psycopg.", "sqlalchemy.create_engine"),
    *("qdrant_client.QdrantClient", "huggingface_hub.snapshot", "kubernetes.", "opentelemetry.exporter.otlp"),
    *("botocore.session", "mcp.client", "mcp.Client"),
)
# Methods that do so, whatever they are called on.
_METHODS = {"subprocess_exec", "subprocess_shell", "create_connection", "sock_connect", "connect_ex"}
_SENDING = {"stream", "send", "request", "get", "post", "put", "patch", "delete"}
RESERVED = "remit.gate.reserving.Reserved"


class Source:
    """`names` has the full name of all that each definition uses, and `calls` of all that it calls."""

    def __init__(self, package: Path):
        self.names, self.calls, self.reserving, self._imported = defaultdict(set), defaultdict(set), set(), {}
        for path in package.rglob("*.py"):
            module = ".".join(path.relative_to(package).with_suffix("").parts).removesuffix(".__init__")
            self._read(module, ast.parse(path.read_bytes()))
        for names in (*self.names.values(), *self.calls.values()):
            names |= {self._original(name) for name in names if name}

    def with_module(self, module, text):
        other = copy.copy(self)
        vars(other).update({name: copy.copy(value) for name, value in vars(self).items()})
        other._read(module, ast.parse(text))
        return other

    def acting(self):
        """Return those that start a process or open a connection themselves."""
        return {each for each, names in self.names.items() if any(name.startswith(EFFECTS) for name in names)}

    def users(self):
        found = defaultdict(set)
        for each, names in self.names.items():
            for parts in (name.split(".")[1:] for name in names if name.startswith("remit.")):
                named = (f"{'.'.join(parts[:at])}:{parts[at]}" for at in range(1, len(parts)))
                for used in (used for used in named if used in self.names and used != each):
                    found[used].add(each)
        return found

    def _original(self, name):
        """A module may take a name from another that only imported it."""
        parts = name.split(".")
        for at in range(3, len(parts) + 1):
            if (start := ".".join(parts[:at])) != self._imported.get(start, start):
                return self._original(".".join([self._imported[start], *parts[at:]]))
        return name

    def _read(self, module, tree):
        known = {name: f"remit.{module}.{name}" for name in map(_name_of, tree.body) if name}
        for node in _statements(tree):
            if isinstance(node, ast.Import):
                known |= {each.asname or _top(each.name): each.name if each.asname else _top(each.name) for each in node.names}  # fmt: skip
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import, which this does not follow"
                known |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        self._imported |= {f"remit.{module}.{name}": full for name, full in known.items()}
        for node in tree.body:
            self._visit(f"{module}:{_name_of(node) or ''}", node, known)

    def _visit(self, owner, node, known):
        names = self.names[owner]
        if isinstance(node, ast.Constant | ast.expr_context):
            return
        if isinstance(node, ast.Call):
            self.calls[owner].add(_dotted(node.func, known))
            method = getattr(node.func, "attr", "")
            if method in _METHODS or (method in _SENDING and ast.unparse(node.func.value).endswith("client")):
                names.add("socket.create_connection")
        if isinstance(node, ast.Subscript) and _dotted(node.value, known) == "subprocess.Popen":
            return  # It is a type.
        if name := _dotted(node, known):
            names.add(name)
            return
        if isinstance(node, ast.arg) and _dotted(node.annotation, known) == RESERVED:
            self.reserving.add(owner)
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                    self._visit(owner, child, known)


def _statements(node):
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _top(name):
    return name.partition(".")[0]


def _name_of(node):
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return getattr(node, "name", None) or getattr(target, "id", None)


def _dotted(node, known):
    if isinstance(node, ast.Attribute):
        return (base := _dotted(node.value, known)) and f"{base}.{node.attr}"
    return known.get(node.id) if isinstance(node, ast.Name) else None
