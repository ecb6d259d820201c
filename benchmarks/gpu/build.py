"""Describes the machine, and builds fastppr with `pip install` from what is installed."""

import importlib.metadata
import platform
import re
import shutil
import sys

import torch

from .commands import ROOT, TINY, code_block, cuda_tool, output_of, show

TARGET = ROOT / "build" / "gpu-report" / "installed"


def describe_machine() -> None:
    query = "--query-gpu=name,compute_cap,memory.total,driver_version"
    lines = [output_of("nvidia-smi", query, "--format=csv") or "no answer from nvidia-smi"]
    lines += re.findall(r"^(?:Model name|CPU\(s\)|L3).*", output_of("lscpu"), re.MULTILINE)
    lines += re.findall(r".*release.*", output_of(cuda_tool("nvcc") or "nvcc", "--version"))
    lines += [platform.platform(), f"Python {platform.python_version()}, torch {torch.__version__}"]
    print(code_block("\n".join(lines)))


def list_missing_packages() -> None:
    def installed(name: str) -> bool:
        return any(True for _ in importlib.metadata.distributions(name=name))

    (ours,) = importlib.metadata.distributions(name="fastppr", path=[str(TARGET)])
    needed = [re.findall(r"[\w.-]+", line)[0] for line in ours.requires or () if "lint" not in line]
    if missing := [name for name in needed if not installed(name)]:
        print(f"\nTests that need these missing packages will fail: {', '.join(missing)}.")


def main() -> bool:
    describe_machine()
    if not TINY and not torch.cuda.is_available():
        sys.exit("torch sees no GPU. To rehearse the report without one, pass --tiny.")
    shutil.rmtree(TARGET, ignore_errors=True)
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    install = [sys.executable, "-m", "pip", "install", *offline, "--target", str(TARGET), "."]
    demands = {"FASTPPR_CUDA": "1"} if torch.cuda.is_available() else {}
    if not show(*install, lines=60, **demands):
        return False
    # The other parts run from the source folder, as they would after an editable install.
    for module in TARGET.glob("fastppr/_C*.so"):
        (ROOT / "fastppr" / module.name).unlink(missing_ok=True)
        shutil.copy(module, ROOT / "fastppr")
    list_missing_packages()
    return show(sys.executable, "-m", "fastppr", "info")


if __name__ == "__main__":
    sys.exit(not main())
