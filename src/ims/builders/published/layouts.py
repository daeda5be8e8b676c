"""How Rust and Swift name and lay out their archives."""

import platform
import re
from contextlib import suppress
from pathlib import Path

RUST_HOST = f"{platform.machine()}-unknown-linux-gnu"
SWIFT_SNAPSHOT_TAG = re.compile(r"swift-DEVELOPMENT-SNAPSHOT-(\d{4}-\d\d-\d\d)-[a-z]")

# Patterns for `unpacking.unpack`: neither measuring nor validation needs these.
RUST_UNUSED = (
    *("info", "share", "etc", "libexec", "lib/rustlib/src", "lib/rustlib/etc", "manifest.in"),
    *("bin/cargo*", "bin/clippy*", "bin/rls", "bin/rustdoc", "bin/rustfmt", "bin/rust-*"),
    *("lib/rustlib/*/analysis", "lib/rustlib/*/bin/wasm*", "lib/rustlib/*/bin/ll*"),
    "lib/rustlib/*/lib/libLLVM*",  # a copy: see `link_rust_llvm`
    *(f"lib/rustlib/*_rt.{name}.a" for name in ("tsan", "dfsan", "hwasan", "lsan", "rtsan")),
)
SWIFT_UNUSED = (
    *("share", "*lldb*", "*sourcekit*", "bin/clangd", "bin/docc", "bin/llvm-*", "bin/wasmkit"),
    *("bin/swift-package*", "bin/swift-build*", "bin/swift-format", "lib/libLTO*"),
    *("lib/libclang.so*", "lib/swift/embedded", "lib/swift/pm", "lib/swift_static"),
)
# Builds for an older system mostly run on a newer one.
_FALLBACKS = ("ubuntu22.04", "ubuntu20.04", "ubuntu18.04")


def link_rust_llvm(prefix: Path) -> None:
    """rustc's linker loads LLVM from beside the standard library."""
    for tools in prefix.glob("lib/rustlib/*/bin"):
        (libraries := tools.with_name("lib")).mkdir(exist_ok=True)
        for library in prefix.glob("lib/libLLVM*"):
            if not (link := libraries / library.name).exists():
                link.symlink_to(f"../../../{library.name}")


def swift_systems() -> list[str]:
    """Swift's names for the systems whose builds may run here, the best first."""
    own = []
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        name, version = release["ID"], release.get("VERSION_ID", "")
        if name in ("rhel", "rocky", "almalinux", "centos"):
            name, version = "ubi", version.partition(".")[0]
        own = [name.replace("amzn", "amazonlinux") + version]
    return list(dict.fromkeys((*own, *_FALLBACKS)))


def swift_archive(branch: str, tag: str, system: str) -> str:
    machine = platform.machine()
    system += "" if machine == "x86_64" else f"-{machine}"
    return f"{branch}/{system.replace('.', '')}/{tag}/{tag}-{system}.tar.gz"
