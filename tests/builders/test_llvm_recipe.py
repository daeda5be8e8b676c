"""The parts of the LLVM recipe that can be checked without building clang."""

import os
import subprocess

import pytest

from ims.builders.recipe import RECIPES, load_recipe
from ims.config import Settings
from ims.values import Language
from tests.support import toolchain


@pytest.mark.parametrize(
    ("target", "file", "counts"),
    [
        ("x86_64", "llvm/lib/Transforms/Scalar/GVN.cpp", True),
        ("x86_64", "llvm/include/llvm/Analysis/InlineCost.h", True),
        ("x86_64", "llvm/lib/Target/TargetMachine.cpp", True),
        ("x86_64", "llvm/lib/Target/X86/MCTargetDesc/X86AsmBackend.cpp", True),
        ("x86_64", "llvm/utils/TableGen/DAGISelEmitter.cpp", True),
        ("x86_64", "clang/lib/CodeGen/CGCall.cpp", True),
        ("x86_64", "llvm/lib/Target/ARM/ARMInstrThumb2.td", False),
        ("arm", "llvm/lib/Target/ARM/ARMInstrThumb2.td", True),
        ("arm", "llvm/lib/Target/X86/X86ISelLowering.cpp", False),
        ("x86_64", "llvm/test/CodeGen/X86/add.ll", False),
        ("x86_64", "llvm/docs/LangRef.rst", False),
        ("x86_64", "llvm/lib/ExecutionEngine/Orc/Core.cpp", False),
        ("x86_64", "clang/lib/StaticAnalyzer/Core/Store.cpp", False),
        ("x86_64", "mlir/lib/IR/Block.cpp", False),
        ("x86_64", "lld/ELF/Driver.cpp", False),
    ],
)
def test_only_what_clang_is_made_of_counts(target, file, counts):
    recipe = load_recipe("clang", Settings(), target=target)
    assert recipe.ignored_files().match_file(file) is not counts


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ('#include "llvm/ADT/DenseSet.h"\nint f() { return Count; }\n', False),
        ("long Count;\n", True),
    ],
)
def test_precompiled_headers_change_no_object_and_hide_no_dependency(
    bench, tmp_path, text, is_plain
):
    clang = toolchain(bench, "clang@19", Language.CPP)
    header, source = tmp_path / "llvm/ADT/DenseSet.h", tmp_path / "llvm/lib/MC/A.cpp"
    for path, content in ((header, "#pragma once\nenum { Count = 3 };\n"), (source, text)):
        path.parent.mkdir(parents=True)
        path.write_text(content)
    command = [*clang.command, "-nostdinc", f"-I{tmp_path}", "-MD", "-MT", "A.o", "-MF", "A.d"]
    command += ["-o", "A.o", "-c", source]
    subprocess.run(command, cwd=tmp_path, check=True)
    plain = (tmp_path / "A.o").read_bytes()
    said = subprocess.check_output(
        ["sh", RECIPES / "clang/precompile.sh", *command],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        text=True,
    )
    assert ("without precompiled headers" in said) is is_plain
    assert (tmp_path / "A.o").read_bytes() == plain
    dependencies = (tmp_path / "A.d").read_text()
    assert (str(header) in dependencies) is not is_plain and "support-" not in dependencies
