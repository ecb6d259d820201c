"""Builds fastppr._C with ninja. The module neither includes nor links torch.

Environment: CXX, CUDA_HOME, TORCH_CUDA_ARCH_LIST, MAX_JOBS and FASTPPR_CUDA (0 or 1); see
docs/install.md. FASTPPR_CHECKED=1 makes the test build of docs/architecture.md.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import ninja
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
CHECKED = os.environ.get("FASTPPR_CHECKED") == "1"
DEFAULT_ARCHITECTURES = "7.5 8.0 8.6 9.0+PTX"
# Name, vector bytes and flags. A checked build runs AVX-512's code on any processor.
INSTRUCTION_SETS = [("baseline", 16, [])]
if platform.machine() == "x86_64":
    INSTRUCTION_SETS.append(("avx2", 32, ["-mavx2", "-mfma"]))
if CHECKED:
    INSTRUCTION_SETS.append(("avx512", 64, ["-Wno-psabi"]))
elif platform.machine() == "x86_64":
    INSTRUCTION_SETS.append(("avx512", 64, ["-mavx512f", "-mavx512vl", "-mfma"]))


def find_nvcc() -> str | None:
    wanted = os.environ.get("FASTPPR_CUDA")
    if wanted == "0" or CHECKED:
        return None
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=f"{home}/bin" if home else None)
    if not nvcc and not home and shutil.which("nvidia-smi"):  # the toolkit does not edit PATH
        nvcc = shutil.which("nvcc", path="/usr/local/cuda/bin")
    if nvcc is None and wanted == "1":
        raise SystemExit("FASTPPR_CUDA=1, but there is no nvcc in CUDA_HOME/bin or on PATH")
    return nvcc


def cuda_architectures() -> list[str]:
    """TORCH_CUDA_ARCH_LIST, else the local GPUs, else a short list."""
    text = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    if not text and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True)
        text = " ".join(re.findall(r"^\d+\.\d$", answer.stdout, re.MULTILINE))
    names = list(dict.fromkeys((text or DEFAULT_ARCHITECTURES).replace(";", " ").split()))
    for name in names:
        if not re.fullmatch(r"\d+\.\d[af]?(\+PTX)?", name):
            raise SystemExit(f"TORCH_CUDA_ARCH_LIST: expected entries like 9.0+PTX, got {name!r}")
    return names


def nvcc_command(nvcc: str, architectures: list[str]) -> list[str]:
    command = [nvcc, "-std=c++17", "-O3", "--fmad=false", "-Xcompiler=-fPIC,-fvisibility=hidden"]
    for name in architectures:
        number = name.removesuffix("+PTX").replace(".", "")
        command.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if name.endswith("+PTX"):
            command.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return command


def build_plan() -> tuple[dict[str, tuple[str, list[str]]], list[str]]:
    """Each object's source and compile command, and the link command."""
    cxx = shlex.split(os.environ.get("CXX", "c++"))
    both = ["-fopenmp"] if sys.platform == "linux" else []
    if CHECKED:
        both += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    compiler = [*cxx, *both, "-std=c++17", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
    compiler += ["-ffp-contract=off", "-fno-trapping-math"]
    compiler += ["-O1", "-g1", "-DFASTPPR_EMULATE"] if CHECKED else ["-O3"]
    binding = [*compiler, "-O1", "-isystem", pybind11.get_include()]
    binding += ["-isystem", sysconfig.get_path("include")]
    link = [*cxx, *both, "-shared"]
    if sys.platform == "darwin":
        link += ["-undefined", "dynamic_lookup"]

    objects = {}
    for name, size, flags in INSTRUCTION_SETS:
        defines = [f"-DFASTPPR_ISA={name}", f"-DFASTPPR_VECTOR_BYTES={size}"]
        objects[name] = ("cpu/kernels.cpp", compiler + flags + defines)
    for path in sorted(ROOT.glob("csrc/*/*.cpp")):
        source = f"{path.parent.name}/{path.name}"
        if source not in ("cpu/kernels.cpp", "bindings/module.cpp"):
            objects[f"{path.parent.name}_{path.stem}"] = (source, compiler)
    if CHECKED:
        includes = [f"-I{ROOT / 'tests/native'}", f"-I{ROOT / 'csrc'}"]
        objects["cuda"] = ("cuda/kernels.cu", [*compiler, *includes, "-xc++"])
    elif nvcc := find_nvcc():
        architectures = cuda_architectures()
        objects["cuda"] = ("cuda/kernels.cu", nvcc_command(nvcc, architectures))
        binding.append(f'-DFASTPPR_CUDA_ARCHITECTURES="{" ".join(architectures)}"')
        # nvcc knows where its static runtime is.
        link = [nvcc, "-shared", "-cudart=static", *(f"-Xcompiler={flag}" for flag in both)]
    objects["bindings"] = ("bindings/module.cpp", binding)
    return objects, link


class BuildWithNinja(build_ext):
    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp, "checked" if CHECKED else "release").resolve()
        folder.mkdir(parents=True, exist_ok=True)
        objects, link = build_plan()
        with open(folder / "build.ninja", "w") as file:
            writer = ninja.Writer(file)
            writer.rule("compile", "$run -MD -MF $out.d -c $in -o $out", depfile="$out.d")
            writer.rule("link", "$run $in -o $out")
            for name, (source, command) in objects.items():
                variables = {"run": ninja.escape(shlex.join(command))}
                writer.build(
                    f"{name}.o", "compile", str(ROOT / "csrc" / source), variables=variables
                )
            inputs = [f"{name}.o" for name in objects]
            writer.build("_C.so", "link", inputs, variables={"run": ninja.escape(shlex.join(link))})
        jobs = ["-j", os.environ["MAX_JOBS"]] if "MAX_JOBS" in os.environ else []
        program = shutil.which("ninja") or str(Path(ninja.BIN_DIR, "ninja"))
        subprocess.run([program, "-C", str(folder), *jobs], check=True)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "_C.so", target)


setup(ext_modules=[Extension("fastppr._C", [])], cmdclass={"build_ext": BuildWithNinja})
