"""Times triage of 200 failures, beside `playwright trace` getting the same evidence.

    python3 tests/benchmarks/triage/speed.py E2E_AI FOLDER

FOLDER holds the runs that accuracy.mjs kept. Their real failures, each with its green trace, are repeated
under new titles to make one run of 200. The peer is timed on a sample of them, and scaled.
"""
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FAILURES, REPEATS, PEER_SAMPLE = 200, 5, 4
binary, folder = (Path(argument).resolve() for argument in sys.argv[1:3])
playwright = Path(__file__).resolve().parents[3] / "node_modules/@playwright/test/cli.js"


def measure(command, cwd):
    """Wall seconds, CPU seconds, peak megabytes and stdout."""
    start = time.perf_counter()
    child = subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = child.stdout.read()
    usage = os.wait4(child.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


def peer(trace, cwd):
    """Actions, requests, console, errors and the screenshot. Test ids would cost it a browser too."""
    run = lambda *words: measure(["node", playwright, "trace", *words], cwd)
    steps = [run(*words) for words in (["open", trace], ["actions"], ["requests"], ["console"], ["errors"])]
    last_action = re.findall(rb"(?m)^\s*(\d+)\.", steps[1][3])[-1]
    steps.append(run("screenshot", last_action.decode()))
    return sum(step[0] for step in steps), sum(step[1] for step in steps)


records = [(path.parent, json.loads(path.read_text())) for path in sorted(folder.glob("*/.e2e-ai/runs/*/run.json"))]
real = [(home, test) for home, record in records for test in record["tests"] if "trace" in test.get("files", {})]
with tempfile.TemporaryDirectory() as root:
    run = Path(root, ".e2e-ai/runs/1")
    run.mkdir(parents=True)
    tests = []
    for number, (home, test) in zip(range(FAILURES), itertools.cycle(real)):
        files = {name: f"{number}-{Path(path).name}" for name, path in test["files"].items()}
        for name, path in files.items():
            shutil.copy(home / test["files"][name], run / path)
        tests.append({**test, "title": f"{test['title']} {number}", "files": files})
    (run / "run.json").write_text(json.dumps({**records[-1][1], "phase": "done", "tests": tests}))

    ours = [measure([binary, "triage", "--json"], root) for _ in range(REPEATS)]
    assert len(json.loads(ours[0][3])["failures"]) == FAILURES
    sample = tests[: len(real) : -(-len(real) // PEER_SAMPLE)]
    theirs = [peer(run / test["files"]["trace"], root) for test in sample]

wall, cpu, memory = (statistics.median(one[index] for one in ours) for index in range(3))
peer_wall, peer_cpu = (statistics.mean(one[index] for one in theirs) * FAILURES for index in range(2))
print(f"{len(real)} distinct failures, load {os.getloadavg()[0]:.0f}")
print(f"e2e-ai triage     {wall:8.2f} s wall {cpu:8.2f} s CPU {memory:5.0f} MB")
print(f"playwright trace  {peer_wall:8.2f} s wall {peer_cpu:8.2f} s CPU, {peer_cpu / cpu:.0f} times the CPU")
