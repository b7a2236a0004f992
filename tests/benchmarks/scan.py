#!/usr/bin/env python3
"""Times `e2e-ai scan` on a copy of any source tree, beside rev-dep, oxlint and the floor.

    cargo build --profile dist
    npm install --prefix TOOLS rev-dep oxlint
    python3 tests/benchmarks/scan.py TREE --tools TOOLS

Each round runs every case once, so that a busy machine slows them all alike. Figures are medians.
"""
import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("tree", type=Path)
parser.add_argument("--tools", type=Path, help="a folder in which rev-dep and oxlint are installed")
parser.add_argument("--binary", type=Path, default=HERE / "../../target/dist/e2e-ai")
parser.add_argument("--rounds", type=int, default=9)
options = parser.parse_args()
samples = {}


def measure(case, command, folder):
    """Runs a command, records its wall time, CPU time and peak memory, and returns its output."""
    with tempfile.TemporaryFile() as output:
        environment = {**os.environ, "REV_DEP_TELEMETRY_OFF": "true"}
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.DEVNULL)
        usage = os.wait4(process.pid, 0)[2]
        wall = time.perf_counter() - started
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        samples.setdefault(case, []).append((wall * 1000, (usage.ru_utime + usage.ru_stime) * 1000, megabytes))
        output.seek(0)
        return output.read()


def scan(case, folder, parses=None):
    report = json.loads(measure(case, [options.binary.resolve(), "scan", "--scan-dir", ".", "--json"], folder))
    assert report["parsed"] == (report["files"] if parses is None else parses), (case, report)
    return report["files"]


def checkout(folder, is_repository):
    shutil.copytree(options.tree, folder, symlinks=True, ignore=shutil.ignore_patterns("node_modules", ".git", ".e2e-ai"))
    (folder / ".e2e-ai").mkdir()
    if not (folder / "package.json").exists():
        (folder / "package.json").write_text("{}")
    if not (folder / "tsconfig.json").exists():
        (folder / "tsconfig.json").write_text("{}")
    (folder / "edited.tsx").write_text("")
    if is_repository:
        subprocess.run("git init --quiet && git add --all", shell=True, cwd=folder, check=True, capture_output=True)


def peers(config):
    if not options.tools:
        return {}
    modules = options.tools.resolve() / "node_modules"
    # The native program, without its Node launcher's start-up time.
    rev_dep = next(modules.glob("@rev-dep/*/bin/rev-dep"), modules / ".bin/rev-dep")
    return {
        "rev-dep": [rev_dep, "circular", "--algorithm", "SCC"],
        "oxlint": [modules / ".bin/oxlint", "-c", config, "--disable-nested-config", "--import-plugin", "-A", "all", "-D", "import/no-cycle", "--silent"],
    }


with tempfile.TemporaryDirectory() as scratch:
    first, second, copy, floor = (Path(scratch) / name for name in ("first", "second", "copy", "floor"))
    (Path(scratch) / "oxlint.json").write_text("{}")
    subprocess.run(["rustc", "-O", "--edition", "2024", HERE / "scan_floor.rs", "-o", floor], check=True)
    for folder in (first, second, copy):
        checkout(folder, is_repository=folder != copy)
    for number in range(options.rounds):
        for folder in (first, second, copy):
            shutil.rmtree(folder / ".e2e-ai")
            (folder / ".e2e-ai").mkdir()
        os.sync()
        measure("floor: walk and stat", [floor], first)
        measure("floor: walk and read", [floor, "read"], first)
        for name, command in peers(Path(scratch) / "oxlint.json").items():
            measure(name, command, first)
        files = scan("cold", first)
        scan("unchanged", first, parses=0)
        for folder in (first, second, copy):
            (folder / "edited.tsx").write_text(f"export const Edited{number} = () => <p />;\n")
        scan("one edit", first, parses=1)
        # Another path and other inodes, so that no timestamp in the restored cache is of any use.
        for case, folder in (("fresh checkout", second), ("fresh copy, no git", copy)):
            shutil.copytree(first / ".e2e-ai/cache", folder / ".e2e-ai/cache")
            scan(case, folder, parses=0)
    size = int(subprocess.check_output([floor], cwd=first))

medians = {case: [statistics.median(column) for column in zip(*runs)] for case, runs in samples.items()}
print(f"{files} files, {size / 1e6:.0f} MB, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
print("| | Wall ms | CPU ms | Peak MB | Speed against rev-dep |\n|---|--:|--:|--:|--:|")
for case, (wall, cpu, megabytes) in medians.items():
    speed = f"{medians['rev-dep'][0] / wall:.1f}×" if "rev-dep" in medians else ""
    print(f"| {case} | {wall:.0f} | {cpu:.0f} | {megabytes:.0f} | {speed} |")
