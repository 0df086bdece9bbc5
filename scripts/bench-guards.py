#!/usr/bin/env python3
"""Measures what the guards and the edits to a list cost with 5,000 tools. It needs Linux.

    scripts/bench-guards.py BINARY [REFERENCE]

CPU is that of a whole launch (a list and a call) over that of REFERENCE, by default the same
binary, with --read-only. Memory is what the guards add to the supervisor's peak, over the size of
the list. The goals are 3 for CPU and 5 for memory.

Without guards, CPU is over that of REFERENCE with no flag. The goals are 1 for a list that needs no
edit, and 2 under --portable-tools. They are set against release 18df336, and count only if
REFERENCE is given. The exit code is 1 if a goal is missed.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

RUNS = 7
QUIET = ["--no-cache", "--no-stream"]
GUARDS = ["--read-only", "--deny-tool=other*", "--confirm-writes", "--fix-argument=*:field3=a"]
FIELDS = {f"field{n}": {"type": "string", "description": "A value."} for n in range(8)}
TOOL = {
    "description": "Does one of many things.",
    "inputSchema": {"type": "object", "properties": FIELDS},
    "annotations": {"readOnlyHint": True},
}
TOOLS = [{"name": f"tool{n}", **TOOL} for n in range(5000)]
OPENING = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
INFO = {"name": "bench", "version": "1"}
RESULTS = {
    "initialize": json.dumps({**OPENING, "serverInfo": INFO}),
    "tools/list": json.dumps({"tools": TOOLS}, separators=(",", ":")),
    "tools/call": '{"content":[]}',
}


def odd_tool(number: int) -> dict[str, object]:
    """A tool of the same size, which --portable-tools renames and rewrites in one of three ways."""
    fields = dict(list(FIELDS.items())[:6])
    field = FIELDS["field0"]
    either = [{"required": ["field0"]}, {"properties": {"a": field}, "required": ["a"]}]
    schemas: list[dict[str, object]] = [
        {"properties": {**fields, "a": {"$ref": "#/$defs/a"}}, "$defs": {"a": field}},
        {"properties": {**fields, "a": field, "b": {**field, "type": "array"}}},
        {"properties": fields, "anyOf": either},
    ]
    schema = {"type": "object", **schemas[number % 3]}
    return {"name": f"odd.tool{number}", **TOOL, "inputSchema": schema}


ODD_LIST = json.dumps({"tools": [odd_tool(n) for n in range(5000)]}, separators=(",", ":"))


class Server(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = ""
        if "id" in request:
            result = RESULTS.get(request["method"], "{}")
            if self.path == "/odd" and request["method"] == "tools/list":
                result = ODD_LIST
            body = f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}}}'
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def launch(command: list[str], home: str) -> tuple[float, int]:
    """Returns the seconds of CPU, workers included, and the supervisor's peak in bytes."""
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    bridge = subprocess.Popen(command, env={"HOME": home}, stdin=pipe, stdout=pipe, stderr=nowhere)
    assert bridge.stdin and bridge.stdout
    for method, params in [
        ("initialize", {**OPENING, "capabilities": {}, "clientInfo": INFO}),
        ("tools/list", {}),
        ("tools/call", {"name": "tool0", "arguments": {}}),
    ]:
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        bridge.stdin.write(json.dumps(request).encode() + b"\n")
        bridge.stdin.flush()
        reply = json.loads(bridge.stdout.readline())
        if "result" not in reply:
            sys.exit(f"{method} failed: {reply}")
    status = Path(f"/proc/{bridge.pid}/status").read_text()
    bridge.stdin.close()
    _, _, usage = os.wait4(bridge.pid, 0)
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", status)
    return usage.ru_utime + usage.ru_stime, int(peak_kib) * 1024


def measure(command: list[str], home: str | None = None) -> list[float]:
    """Without a home, each run gets a fresh one."""
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as fresh:
            runs.append(launch(command, home or fresh))
    return [median(figures) for figures in zip(*runs, strict=True)]


def compare_lists(binary: str, reference: str, origin: str) -> bool:
    """Returns whether a goal is missed. The launches take turns, so that all meet the same load."""
    rows = [
        ("reference", [reference, f"{origin}/mcp"], 1),
        ("no edit", [binary, f"{origin}/mcp"], 1),
        ("portable", [binary, f"{origin}/mcp", "--portable-tools"], 2),
        ("all rewritten", [binary, f"{origin}/odd", "--portable-tools"], 2),
    ]
    seconds: dict[str, list[float]] = {name: [] for name, _, _ in rows}
    for _ in range(3 * RUNS):
        for name, command, _goal in rows:
            with tempfile.TemporaryDirectory() as fresh:
                cpu, _peak = launch([*command, *QUIET], fresh)
            seconds[name].append(cpu)
    is_over = False
    for name, _, goal in rows[1:]:
        ratio = median(seconds[name]) / median(seconds["reference"])
        print(f"{name:13} CPU {ratio:.2f}")
        is_over |= ratio > goal
    return is_over and binary != reference


def main(home: str) -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    binary, reference = sys.argv[1], sys.argv[-1]
    origin = f"http://127.0.0.1:{server.server_port}"
    entry = [f"{origin}/mcp", *QUIET]
    lock_file = f"--lock-file={home}/tools.lock.json"
    for lock in ["--lock-tools", lock_file]:
        review = [binary, "review", *entry, lock, "--yes"]
        subprocess.run(review, env={"HOME": home}, check=True, capture_output=True)

    reference_cpu, _ = measure([reference, *entry, "--read-only"])
    _, bare_peak = measure([binary, *entry])
    is_over = False
    for name, lock, its_home in [
        ("first launch", "--lock-tools", None),
        ("later launch", "--lock-tools", home),
        ("lock file", lock_file, home),
    ]:
        cpu, peak = measure([binary, *entry, *GUARDS, lock], its_home)
        cpu_ratio = cpu / reference_cpu
        memory_ratio = (peak - bare_peak) / len(RESULTS["tools/list"])
        peak_mib = peak / 2**20
        print(f"{name:13} CPU {cpu_ratio:.1f}  memory {memory_ratio:.1f}  peak {peak_mib:.0f} MiB")
        is_over |= cpu_ratio > 3 or memory_ratio > 5
    is_over |= compare_lists(binary, reference, origin)
    return int(is_over)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(folder))
