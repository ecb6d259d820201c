"""python -m benchmarks.gpu [PART ...]: builds, tests and times fastppr, and writes one report.

Each part is a process of its own, whose output is saved as it comes. So a crash or a hang loses
only the rest of that part. This module needs neither torch nor a built fastppr.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from .commands import ROOT, code_block, output_of

# The short and decisive ones come first, in case the machine is lent for a limited time.
PARTS = {
    "build": "The machine and the build",
    "proofs": "What only a GPU can prove",
    "suite": "Speed against tuned cuSPARSE and the library loop",
    "sanitizers": "compute-sanitizer",
    "tests": "The test suite",
    "sweep": "Launch settings",
    "targets": "New graphs, training epochs, a star and preparation",
    "pyg": "Speed against PyG",
    "profile": "Nsight Compute's view of a step",
    "cpu": "The CPU's scaling",
}
MOST_SECONDS = 470  # for one part


def run_part(name: str, folder: Path, options: list[str], limit: float) -> bool:
    """Runs a part, keeps its section in `folder`, and tells whether it ended well."""
    section, log = folder / f"{name}.md", folder / f"{name}.log"
    commit = output_of("git", "describe", "--always", "--dirty") or "an unknown commit"
    heading = f"## {PARTS[name]}\n\nPart `{name}`, {time.strftime('%Y-%m-%d %H:%M')}, {commit}.\n"
    section.write_text(heading, "utf-8")
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
    command = [sys.executable, "-m", f"benchmarks.gpu.{name}", *options]
    start = time.monotonic()
    with section.open("a", encoding="utf-8") as out, log.open("w") as errors:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=out, stderr=errors, start_new_session=True
        )
        try:
            ending = "failed" if process.wait(limit) else "ended"
        except subprocess.TimeoutExpired:
            ending = "was stopped at its time limit"
        finally:
            with contextlib.suppress(ProcessLookupError):  # also ends what the part started
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        verdict = f"This part {ending} after {time.monotonic() - start:.0f} s."
        if ending != "ended":
            verdict = f"**{verdict}**\n{code_block(log.read_text(errors='replace'), 30)}"
        print(f"\n{verdict}", file=out)
    print(section.read_text("utf-8"), flush=True)
    return ending == "ended"


def join_sections(folder: Path, report: Path) -> None:
    """Sections from earlier runs stay in the report, each with its date."""
    paths = [folder / f"{name}.md" for name in PARTS]
    sections = [path.read_text("utf-8") for path in paths if path.exists()]
    report.write_text("\n".join(["# fastppr's GPU report\n", *sections]), "utf-8")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description=__doc__.splitlines()[0],
        epilog="\n".join(f"{name:12}{title}" for name, title in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all, in this order")
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "gpu-report.md")
    parser.add_argument("--tiny", action="store_true", help="rehearse on tiny inputs; needs no GPU")
    parser.add_argument("--seconds", type=float, default=MOST_SECONDS, help="for each part")
    args = parser.parse_args(arguments)
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown parts {sorted(unknown)}; there are {', '.join(PARTS)}")
    names = args.parts or list(PARTS)
    if "build" not in names and not any(ROOT.glob("fastppr/_C*.so")):
        names.insert(0, "build")

    folder = args.out.with_name(f"{args.out.stem}-parts")
    folder.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in names:
        try:
            if not run_part(name, folder, ["--tiny"] * args.tiny, args.seconds):
                failed.append(name)
        finally:
            join_sections(folder, args.out)
    print(f"The report is {args.out}." + f" These parts failed: {' '.join(failed)}." * bool(failed))
    return int(bool(failed))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the running part ends too
    sys.exit(main())
