"""Builds fastppr._C with ninja. The module neither includes nor links torch.

Environment: CXX, CUDA_HOME, TORCH_CUDA_ARCH_LIST, MAX_JOBS and FASTPPR_CUDA (0 or 1); see
docs/install.md. FASTPPR_CHECKED=1 makes the test build of docs/architecture.md.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import ninja
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
CHECKED = os.environ.get("FASTPPR_CHECKED") == "1"
CXX = shlex.split(os.environ.get("CXX") or "c++")
# Compute capabilities are written as nvcc writes them: 86 is 8.6.
DEFAULT_ARCHITECTURES = {60, 70, 75, 80, 86, 90, 100, 120}
# The names that torch accepts in TORCH_CUDA_ARCH_LIST.
NAMED_ARCHITECTURES = {
    "Maxwell": "5.0 5.2",
    "Maxwell+Tegra": "5.3",
    "Pascal": "6.0 6.1",
    "Volta": "7.0",
    "Volta+Tegra": "7.2",
    "Turing": "7.5",
    "Ampere": "8.0 8.6",
    "Ampere+Tegra": "8.7",
    "Ada": "8.9",
    "Hopper": "9.0",
    "Blackwell": "10.0 10.3 12.0 12.1",
    "Blackwell+Tegra": "11.0",
}


class Cuda(NamedTuple):
    """One way to build the CUDA kernels."""

    compile: list[str]
    defines: list[str]
    libraries: list[str]


def output_of(*command: str) -> str:
    """What a command prints, or nothing if it is missing or fails."""
    if not shutil.which(command[0]):
        return ""
    done = subprocess.run(command, capture_output=True, text=True)
    return "" if done.returncode else done.stdout + done.stderr


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which("nvcc", path=f"{home}/bin" if home else None)
    if not nvcc and not home and shutil.which("nvidia-smi"):  # the toolkit does not edit PATH
        nvcc = shutil.which("nvcc", path="/usr/local/cuda/bin")
    return nvcc


def capabilities_in(text: str) -> set[int]:
    """Suffixes such as +PTX and the a of 9.0a change nothing here, and other words are skipped."""
    text = re.sub(r"[A-Z]\w+(\+Tegra)?", lambda name: NAMED_ARCHITECTURES.get(name[0], ""), text)
    return {int(major + minor) for major, minor in re.findall(r"\b(\d+)\.(\d)(?!\d)", text)}


def choose_architectures(listed: str, local: str, supported: set[int]) -> list[int]:
    """Code for the listed GPUs and the local ones, as far as this toolkit can make it.

    A GPU that the toolkit does not know gets the nearest older architecture, whose code or PTX it
    can run. One that the toolkit has dropped gets none, and its first call says what to do.
    """
    chosen = set()
    for wanted in capabilities_in(listed) | capabilities_in(local):
        if older := [known for known in supported if known <= wanted]:
            chosen.add(max(older))
        else:
            print(f"fastppr: this nvcc cannot build for capability {wanted / 10}", file=sys.stderr)
    return sorted(chosen or DEFAULT_ARCHITECTURES & supported or {max(supported)})


def ways_to_build_cuda() -> Iterator[Cuda]:
    """With the chosen C++ compiler, and then with nvcc's own choice, since it refuses many."""
    if not (nvcc := find_nvcc()):
        return
    supported = {int(n) for n in re.findall(r"compute_(\d+)", output_of(nvcc, "--list-gpu-arch"))}
    version = re.search(r"release (\d+\.\d+)", output_of(nvcc, "--version"))
    if not supported or not version:
        return
    local = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    numbers = choose_architectures(os.environ.get("TORCH_CUDA_ARCH_LIST", ""), local, supported)
    names = " ".join(str(number / 10) for number in numbers) + "+PTX"
    defines = [f'-DFASTPPR_CUDA_ARCHITECTURES="{names}"', f'-DFASTPPR_CUDA_TOOLKIT="{version[1]}"']
    command = [nvcc, "-std=c++17", "-O3", "--fmad=false", "-Xcompiler=-fPIC,-fvisibility=hidden"]
    command += [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]
    # The driver compiles PTX for any GPU that is newer than all of these.
    command += [f"-gencode=arch=compute_{numbers[-1]},code=compute_{numbers[-1]}", *defines]

    # The C++ compiler links, so it must be told where nvcc would find the static runtime.
    settings = output_of(nvcc, "--dryrun", "-c", str(ROOT / "csrc/cuda/kernels.cu"))
    folders = shlex.split(" ".join(re.findall(r"^#\$ LIBRARIES=(.*)", settings, re.MULTILINE)))
    folders.append(f"-L{Path(nvcc).parent.parent / 'lib'}")
    libraries = [*folders, "-lcudart_static", "-lrt"]

    if "CXX" in os.environ:
        program = [word for word in CXX if not word.startswith("-")][-1]  # past ccache and the like
        yield Cuda([*command, "-ccbin", program], defines, libraries)
    yield Cuda(command, defines, libraries)


def instruction_sets() -> list[tuple[str, int, list[str]]]:
    """Name, vector bytes and flags. A checked build runs AVX-512's code on any processor."""
    sets = [("baseline", 16, [])]
    x86 = output_of(*CXX, "-dumpmachine").startswith("x86_64")
    if x86:
        sets.append(("avx2", 32, ["-mavx2", "-mfma"]))
    if CHECKED:
        sets.append(("avx512", 64, ["-Wno-psabi"]))
    elif x86:
        sets.append(("avx512", 64, ["-mavx512f", "-mavx512vl", "-mfma"]))
    return sets


def build_plan(cuda: Cuda | None) -> tuple[dict[str, tuple[str, list[str]]], list[str], list[str]]:
    """Each object's source and compile command, the link command, and the libraries to link."""
    both = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if CHECKED else []
    compiler = [*CXX, *both, "-std=c++17", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
    compiler += ["-ffp-contract=off", "-fno-trapping-math"]
    compiler += ["-Og", "-g1", "-DFASTPPR_EMULATE"] if CHECKED else ["-O3"]
    binding = [*compiler, "-Og" if CHECKED else "-O1", "-isystem", pybind11.get_include()]
    binding += ["-isystem", sysconfig.get_path("include")]
    link, libraries = [*CXX, *both, "-shared"], []
    if sys.platform == "darwin":
        link += ["-undefined", "dynamic_lookup"]
    elif sys.platform == "linux":  # torch's OpenMP runtime, whichever the compiler would prefer
        libraries += ["-l:libgomp.so.1", "-ldl", "-lpthread"]

    objects = {}
    for name, size, flags in instruction_sets():
        defines = [f"-DFASTPPR_ISA={name}", f"-DFASTPPR_VECTOR_BYTES={size}"]
        objects[name] = ("cpu/kernels.cpp", compiler + flags + defines)
    for path in sorted(ROOT.glob("csrc/*/*.cpp")):
        source = f"{path.parent.name}/{path.name}"
        if source not in ("cpu/kernels.cpp", "bindings/module.cpp"):
            objects[f"{path.parent.name}_{path.stem}"] = (source, compiler)
    if CHECKED:
        emulation = [f"-I{ROOT / 'tests/native'}", f"-I{ROOT / 'csrc'}", "-Wno-unknown-pragmas"]
        objects["cuda"] = ("cuda/kernels.cu", [*compiler, *emulation, "-xc++"])
        binding += emulation
    elif cuda:
        objects["cuda"] = ("cuda/kernels.cu", cuda.compile)
        binding += cuda.defines
        libraries = cuda.libraries + libraries
    objects["bindings"] = ("bindings/module.cpp", binding)
    return objects, link, libraries


def run_ninja(folder: Path, cuda: Cuda | None) -> bool:
    """Whether `folder` now holds _C.so."""
    objects, link, libraries = build_plan(cuda)

    def variables(**commands: list[str]) -> dict[str, str]:
        return {name: ninja.escape(shlex.join(words)) for name, words in commands.items()}

    with open(folder / "build.ninja", "w") as file:
        writer = ninja.Writer(file)
        writer.rule("compile", "$run -MD -MF $out.d -c $in -o $out", depfile="$out.d")
        writer.rule("link", "$run $in $libraries -o $out")
        for name, (source, command) in objects.items():
            path = str(ROOT / "csrc" / source)
            writer.build(f"{name}.o", "compile", path, variables=variables(run=command))
        inputs = [f"{name}.o" for name in objects]
        writer.build("_C.so", "link", inputs, variables=variables(run=link, libraries=libraries))
    jobs = ["-j", os.environ["MAX_JOBS"]] if "MAX_JOBS" in os.environ else []
    # The package's own comes first, since another release of ninja would build everything again.
    program = shutil.which("ninja", path=ninja.BIN_DIR) or "ninja"
    return subprocess.run([program, "-C", str(folder), *jobs]).returncode == 0


def build(folder: Path) -> None:
    """A toolkit that cannot build the CUDA kernels costs only those, unless they were demanded."""
    wanted = "0" if CHECKED else os.environ.get("FASTPPR_CUDA")
    if wanted != "0" and any(run_ninja(folder, cuda) for cuda in ways_to_build_cuda()):
        return
    if wanted == "1":
        nvcc = find_nvcc()
        cause = f"{nvcc} could not build it" if nvcc else "no nvcc is in CUDA_HOME/bin or on PATH"
        raise SystemExit(f"FASTPPR_CUDA=1, but {cause}; fastppr needs CUDA 11.1 or later")
    if not run_ninja(folder, None):
        raise SystemExit("fastppr's native module could not be built; it needs a C++17 compiler")


class BuildWithNinja(build_ext):
    def build_extension(self, extension: Extension) -> None:
        # Not in build_temp, which an editable install discards, so a rebuild compiles what changed.
        folder = ROOT / "build" / "native" / ("checked" if CHECKED else "release")
        folder.mkdir(parents=True, exist_ok=True)
        build(folder)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "_C.so", target)


if __name__ == "__main__":
    setup(ext_modules=[Extension("fastppr._C", [])], cmdclass={"build_ext": BuildWithNinja})
