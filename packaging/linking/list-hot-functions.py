#!/usr/bin/env python3
"""Rewrites hot-functions.txt with the functions that a session runs. It needs Linux on x86-64.

    unshare --map-root-user packaging/linking/list-hot-functions.py

It plays a host against the tests' fixture, and never runs the benchmark, so that the benchmark
shows what the list gains on other work. A copy of the binary has a breakpoint at each function.
The user namespace lets us change the memory of a worker that has entered its sandbox.
"""

import ctypes
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections import defaultdict
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
SERVERS = [["--listening"], ["--sse", "--round-trip-ms=12"], ["--modern"]]
BREAKPOINT = 0xCC

# From <sys/ptrace.h>, <sys/user.h>, <sys/personality.h> and <sys/wait.h>.
TRACE_ME, PEEK_TEXT, PEEK_USER, POKE_TEXT, POKE_USER, CONTINUE = 0, 1, 3, 4, 6, 7
SET_OPTIONS, FOLLOW_FORKS_AND_EXECS = 0x4200, 0x1E
INSTRUCTION_POINTER = 16 * 8
SAME_ADDRESSES_EACH_TIME = 0x40000
ALL_CHILDREN = 0x40000000

libc = ctypes.CDLL(None)
libc.ptrace.restype = ctypes.c_ulong
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_ulong, ctypes.c_ulong]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


class Program:
    """A copy of the binary with a breakpoint in place of each function's first byte."""

    def __init__(self, binary: Path, copy: Path) -> None:
        self.path = copy
        self.names: dict[int, list[str]] = defaultdict(list)
        for line in output_of("nm", "--defined-only", binary).splitlines():
            address, kind, name = line.split(maxsplit=2)
            if kind in "tT" and name.startswith(("_ZN", "_R")):
                self.names[int(address, 16)].append(name)

        segments = output_of("readelf", "--wide", "--segments", binary)
        [(offset, start)] = re.findall(r"LOAD +(\w+) (\w+) .* R E ", segments)
        contents = bytearray(binary.read_bytes())
        self.first_bytes = {}
        for function in self.names:
            place = function - int(start, 16) + int(offset, 16)
            self.first_bytes[function] = contents[place]
            contents[place] = BREAKPOINT
        copy.write_bytes(contents)
        copy.chmod(0o755)

    def pass_breakpoint(self, pid: int, base: int) -> list[str]:
        """Takes away the breakpoint at which a process has stopped, and names its function."""
        address = libc.ptrace(PEEK_USER, pid, INSTRUCTION_POINTER, 0) - 1
        if address - base not in self.names:
            return []
        word = libc.ptrace(PEEK_TEXT, pid, address, 0)
        libc.ptrace(POKE_TEXT, pid, address, word & ~0xFF | self.first_bytes[address - base])
        libc.ptrace(POKE_USER, pid, INSTRUCTION_POINTER, address)
        return self.names[address - base]


def play_host(stdin: IO[bytes], stdout: IO[bytes], has_finished: threading.Event) -> None:
    def send(method: str, params: object, **id: int) -> None:
        message = {"jsonrpc": "2.0", **id, "method": method, "params": params}
        stdin.write(json.dumps(message).encode() + b"\n")
        stdin.flush()

    def ask(*requests: tuple[str, object]) -> None:
        for id, (method, params) in enumerate(requests):
            send(method, params, id=id)
        for _ in requests:
            while "method" in (reply := json.loads(stdout.readline())):
                pass
            assert "result" in reply, reply

    def call(tool: str, **arguments: object) -> tuple[str, object]:
        return "tools/call", {"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}

    with stdin:
        host = {"name": "host", "version": "1"}
        opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": host}
        ask(("initialize", opening))
        send("notifications/initialized", {})
        ask(("tools/list", {}), ("ping", {}))
        ask(call("echo", text='A "quoted" café\n'))
        ask(call("progress"))
        ask(call("big", bytes=300_000))
        ask(*[call("echo", text="one of many")] * 14)
        has_finished.set()


def start_traced() -> None:
    libc.personality(SAME_ADDRESSES_EACH_TIME)
    libc.ptrace(TRACE_ME, 0, 0, 0)


def trace_session(program: Program, url: str, home: Path) -> tuple[list[str], list[str]]:
    """Returns what the children and what the supervisor ran, in the order of first use."""
    token = home / "token"
    token.write_text("a-token-of-the-usual-length-0123456789")
    token.chmod(0o600)
    command: list[str | Path] = [program.path, url, "--ca-file", ROOT / "certs/ca.pem"]
    command += ["--cap-file", token, "--header", "X-Tenant: acme", "--log-level=warn"]
    pipe = subprocess.PIPE
    bridge = subprocess.Popen(
        command, env={"HOME": str(home)}, stdin=pipe, stdout=pipe, preexec_fn=start_traced
    )
    os.waitpid(bridge.pid, 0)
    base = int(Path(f"/proc/{bridge.pid}/maps").read_text().split("-")[0], 16)
    libc.ptrace(SET_OPTIONS, bridge.pid, 0, FOLLOW_FORKS_AND_EXECS)
    libc.ptrace(CONTINUE, bridge.pid, 0, 0)
    has_finished = threading.Event()
    threading.Thread(target=play_host, args=(bridge.stdin, bridge.stdout, has_finished)).start()

    of_children: list[str] = []
    of_supervisor: list[str] = []
    while True:
        pid, status = os.waitpid(-1, ALL_CHILDREN)
        if not os.WIFSTOPPED(status):
            if pid == bridge.pid:
                assert has_finished.is_set(), "the session failed"
                return of_children, of_supervisor
            continue
        stop = os.WSTOPSIG(status)
        if stop == signal.SIGTRAP:
            ran = of_supervisor if pid == bridge.pid else of_children
            ran += program.pass_breakpoint(pid, base)
        is_from_tracing = stop in (signal.SIGTRAP, signal.SIGSTOP)
        libc.ptrace(CONTINUE, pid, 0, 0 if is_from_tracing else stop)


def pattern(name: str) -> str:
    """Puts a * for each hash and number, because those change from build to build."""
    if name.startswith("_ZN"):
        return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", name)
    return re.sub(r"Cs[0-9a-zA-Z]+?_", "Cs*_", name.split(".")[0]) + "*"


def main(scratch: Path) -> None:
    output_of("cargo", "build", "--locked", "--example=fixture")
    output_of("cargo", "rustc", "--locked", "--release", "--bin=mcp-ferry", "--", "-Cstrip=none")
    program = Program(TARGET / "release/mcp-ferry", scratch / "mcp-ferry")

    of_children: list[str] = []
    of_supervisor: list[str] = []
    for flags in SERVERS:
        fixture = [str(TARGET / "debug/examples/fixture"), *flags]
        with subprocess.Popen(fixture, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            try:
                url = server.stdout.readline().strip()
                # The second launch finds the lists that the first has stored.
                for _ in range(2):
                    children, supervisor = trace_session(program, url, scratch)
                    of_children += children
                    of_supervisor += supervisor
            finally:
                server.kill()

    lines = ["# Written by list-hot-functions.py, and read by build.rs.", "# What a worker runs:"]
    lines += map(pattern, of_children)
    lines += ["# What it may run for other kinds of certificate:", "_ZN4ring*", "_ZN6webpki*"]
    lines += ["# What only the supervisor runs:", *map(pattern, of_supervisor)]
    text = "".join(f"{line}\n" for line in dict.fromkeys(lines))
    Path(__file__).with_name("hot-functions.txt").write_text(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
