"""What setup.py decides, with scripts in place of the compilers so that nothing is compiled."""

import re
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA is built on Linux only")

CUDA_12 = {50, 52, 60, 61, 70, 75, 80, 86, 89, 90}
CUDA_13 = {75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121}
# Writes its command line, followed by its inputs if they are objects, to the file after -o.
COMPILER = """#!/bin/sh
case "$*" in
  -dumpmachine) echo x86_64-linux-gnu; exit;;
  --list-gpu-arch) printf 'compute_75\\ncompute_80\\ncompute_90\\n'; exit;;
  --version) echo 'Cuda compilation tools, release 13.0, V13.0.88'; exit;;
  --dryrun*) echo '#$ LIBRARIES=  "-L/the toolkit/lib"' >&2; exit;;
  {refused}) exit 1;;
esac
text="${{0##*/}} $*"
for word; do
  case $word in *.o) [ -f $word ] && read -r line <$word && text="$text | $line";; esac
done
echo "$text" >$word
"""


def load_setup():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "setup.py"))


@pytest.mark.parametrize(
    ("listed", "local", "supported", "wanted"),
    [
        ("", "9.0\n9.0\n", CUDA_13, [90]),
        ("", "", CUDA_13, [75, 80, 86, 90, 100, 120]),
        ("", "", CUDA_12, [60, 70, 75, 80, 86, 90]),
        ("", "7.0", CUDA_13, [75, 80, 86, 90, 100, 120]),  # a V100, which CUDA 13 has dropped
        ("", "12.0", CUDA_12, [90]),  # newer than the toolkit, so it runs the PTX
        ("", "[N/A]", CUDA_12, [60, 70, 75, 80, 86, 90]),
        ("5.2 6.0 7.0 7.5 8.0+PTX", "", CUDA_13, [75, 80]),
        ("Ampere;Hopper", "", CUDA_13, [80, 86, 90]),
        ("Ampere+Tegra Blackwell+Tegra", "", CUDA_13, [87, 110]),
        ("9.0a,10.0f;12.0+PTX", "", CUDA_13, [90, 100, 120]),
        ("7.5", "9.0", CUDA_13, [75, 90]),  # an inherited list that lacks this machine's GPU
        ("All native Kepler", "8.6", CUDA_13, [86]),
    ],
)
def test_architectures(listed, local, supported, wanted):
    assert load_setup().choose_architectures(listed, local, supported) == wanted


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds with an nvcc that fails on the commands that match a pattern, or with none.

    It returns the link command, and the commands that made the objects.
    """

    def run(refused, **environment):
        tools = tmp_path / "bin"
        tools.mkdir()
        for name, pattern in (("clang++", "never"), ("nvcc", refused)):
            if pattern:
                (tools / name).write_text(COMPILER.format(refused=pattern))
                (tools / name).chmod(0o755)
        if ninja := shutil.which("ninja"):
            (tools / "ninja").symlink_to(ninja)
        for name in ("FASTPPR_CUDA", "FASTPPR_CHECKED", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"PATH": str(tools), "CXX": "clang++", **environment}.items():
            monkeypatch.setenv(name, value)
        load_setup().build(tmp_path)
        link, *objects = (tmp_path / "_C.so").read_text().split(" | ")
        return link, "".join(command for command in objects if command.startswith("nvcc"))

    return run


def test_the_cxx_compiler_links_the_cuda_kernels_and_the_newest_gets_ptx(build):
    link, nvcc = build("never", TORCH_CUDA_ARCH_LIST="7.0;Turing;8.0")
    assert link.startswith("clang++") and "-L/the toolkit/lib" in link and "-lcudart_static" in link
    assert re.findall(r",code=(\w+)", nvcc) == ["sm_75", "sm_80", "compute_80"]
    assert "-ccbin clang++" in nvcc


def test_nvcc_picks_a_compiler_if_it_refuses_ours(build):
    link, nvcc = build("*-ccbin*")
    assert "-lcudart_static" in link and "kernels.cu" in nvcc and "-ccbin" not in nvcc


@pytest.mark.parametrize("refused", ["*", None])
def test_a_broken_or_missing_toolkit_costs_only_the_cuda_kernels(build, refused):
    link, nvcc = build(refused)
    assert "cudart" not in link and not nvcc


@pytest.mark.parametrize(("refused", "cause"), [("*", "could not build it"), (None, "no nvcc")])
def test_cuda_kernels_that_were_demanded_are_not_left_out(build, refused, cause):
    with pytest.raises(SystemExit, match=cause):
        build(refused, FASTPPR_CUDA="1")
