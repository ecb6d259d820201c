"""Running other programs, and showing what they print."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TINY = "--tiny" in sys.argv  # a rehearsal, which also runs without a GPU
FENCE = "`````"


def code_block(text: str, last_lines: int = 60) -> str:
    lines = [line[:200] for line in text.strip().splitlines()[-last_lines:]]
    return "\n".join(["", FENCE, *lines, FENCE])


def cuda_tool(name: str) -> str | None:
    """A program of the CUDA toolkit, which need not be on PATH."""
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which(name) or shutil.which(name, path=f"{home}/bin")


def attempt(*command: str, seconds: float | None = None, **environment: str) -> tuple[bool, str]:
    """Whether a command succeeded, and all that it printed."""
    try:
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as late:
        return False, f"{(late.output or b'').decode(errors='replace')}\nStopped after {seconds} s."
    except OSError as error:
        return False, str(error)
    return done.returncode == 0, done.stdout.decode(errors="replace").strip()


def output_of(*command: str) -> str:
    """What a command prints, or nothing if it fails."""
    succeeded, text = attempt(*command)
    return text if succeeded else ""


def show(*command: str, seconds: float | None = None, lines: int = 60, **environment: str) -> bool:
    """Prints a command and the end of its output, and tells whether it succeeded."""
    succeeded, text = attempt(*command, seconds=seconds, **environment)
    words = ["python" if word == sys.executable else word for word in command]
    print(f"\n`{shlex.join(words)}` {'succeeded' if succeeded else '**failed**'}.")
    if text:
        print(code_block(text, lines))
    return succeeded


def pytest(*arguments: str, seconds: float, **environment: str) -> bool:
    options = ["-q", "--tb=line", "--disable-warnings", "--continue-on-collection-errors"]
    command = [sys.executable, "-m", "pytest", *options, *arguments]
    return show(*command, seconds=seconds, lines=150, **environment)
