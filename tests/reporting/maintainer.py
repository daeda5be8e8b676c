"""Does with a report what a maintainer would: runs its commands and its regression test."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from ims.compilers import COMPILERS
from ims.compilers.targets import PRESETS, parse_target
from ims.explain.ir_commands import LlvmTools
from ims.measuring.disassembly import disassemble, listing
from ims.reporting.rendering import render
from ims.values import Language, short_version
from tests.support import require, toolchain

COMMAND = re.compile(r"^\$ (.+)  # (.+)\n(?:(.+): )?(\d+) bytes? of code(?:, (\d+) of data)?", re.M)
RELEASE = re.compile(r"^(\d\S+) +(\d+)(?: +(\d+))?(?:  affected)?$", re.M)
VARIANT = re.compile(r"^ *(\d+) +(\d+)  (\S.*?)(?:  # (.+))?$", re.M)
DIRECTIVES = re.compile(r"^(?:/\* \{ dg-|//@ |(?://|;) (?:RUN|REQUIRES|CHECK[\w-]*):).*\n", re.M)
LEVEL = re.compile(r"(?<= )(-O\w*|-Copt-level=\w)(?= |$)")
# DejaGnu's directives, with the meaning that GCC's testsuite gives them.
DEJAGNU = r"""
proc dg-do args {}
proc dg-options flags {
  set ::asm [exec {*}[lrange $::argv 1 end] {*}$flags -w -S -o - [lindex $::argv 0]]
}
proc dg-final scan { if {![eval $scan]} { exit 1 } }
proc scan-assembler pattern { regexp -- $pattern $::asm }
proc scan-assembler-not pattern { expr ![regexp -- $pattern $::asm] }
proc scan-assembler-times {pattern n} { expr [regexp -all -- $pattern $::asm] == $n }
if {[catch {
  foreach line [split [read [open [lindex $argv 0]]] \n] {
    if {[regexp {\{\s+(dg-[-a-z]+\s.*)\s\}} $line -> directive]} { eval $directive }
  }
} why]} { puts stderr $why; exit 2 }
"""


def sources_in(body):
    if found := re.findall(r"^\$ cat (\S+)\n(.*?\n)\n(?=\$ )", body, re.M | re.S):
        return dict(found)
    tokens = MarkdownIt().parse(body)
    return {
        name[1]: tokens[at + 2].content
        for at, each in enumerate(tokens)
        if (name := re.fullmatch(r"`(\w+\.\w+)`:", each.content))
    }


@dataclass
class Maintainer:
    """Has the installed compilers, an empty folder, and nothing of the report but its files."""

    bench: object
    folder: Path

    def check(self, body, releases=True):
        """Every figure that stands by a command, a release, a level or a target. Counts them.

        The release table may name compilers that nobody has, so it is optional.
        """
        for name, text in sources_in(body).items():
            (self.folder / name).write_text(text)
        commands = COMMAND.findall(body)
        assert len(commands) == len(re.findall(r"(?m)^\$ (?!cat )", body)) >= 2
        for at, (line, product, function, code, data) in enumerate(commands):
            got = self.sizes(line, product, function)
            assert got == (int(code), int(code) + int(data or 0)) or function, line
            assert got[0] == int(code), line
            if at < 2 and not function:
                code = listing(disassemble((self.folder / line.split()[-1]).read_bytes()))
                assert "\n".join(code[:200]) in body, line
        prose = " ".join(re.sub(r"(?m)^\$ .*", "", body).split())
        for name in re.findall(r"-fdisable-\w+-(\S+)", " ".join(each[0] for each in commands)):
            assert re.search(rf"Without [^:]*\b{name}\b", prose), name
        if fold := re.search(r"`@src` has (\d+) and `@tgt` (\d+)", body):
            assert (self.function("fold.o", "src"), self.function("fold.o", "tgt")) == tuple(
                map(int, fold.groups())
            )
        (ours, product, function, *_), (theirs, other, twin, *_) = commands[:2]
        unit = int("bytes of code and data" in " ".join(body.split()))
        figures = []
        for version, size, reference in RELEASE.findall(body) * releases:
            release = f"{product.split()[0]} {short_version(version)}"
            figures.append((ours, release, function, size))
            if "best other level" in body:
                lines = (re.sub(r"(?<=-O|l=)\w", each, theirs, count=1) for each in "23s")
                lines = (each for each in lines if LEVEL.findall(each) != LEVEL.findall(ours))
                assert int(reference) in (self.sizes(e, release, twin)[unit] for e in lines)
            else:
                figures.append((theirs, release, twin, reference))
        for size, reference, start, own in VARIANT.findall(body):
            line = f"{start} {' '.join(ours.split()[-4:])}"
            figures.append((line, own or product, function, size))
            if other.split()[0] == product.split()[0]:  # else its target has another spelling
                level = LEVEL.search(
                    theirs if LEVEL.findall(theirs) != LEVEL.findall(ours) else line
                )
                line = f"{LEVEL.sub(level[0], start)} {' '.join(theirs.split()[-4:])}"
                figures.append((line, own or other, twin, reference))
        figures = [each for each in figures if each[3]]
        for *run, size in figures:
            assert self.sizes(*run)[unit] == int(size), run
        if directives := DIRECTIVES.findall(body):
            suffix = Path(ours.split()[-3]).suffix
            program = sources_in(body)[f"case{suffix}"]
            (test := self.folder / f"shown{suffix}").write_text("".join(directives) + program)
            assert self.verdicts(body, test) == (False, True)
        return len(commands) + len(figures)

    def sizes(self, line, product, function=""):
        words = shlex.split(line)
        variables = [each for each in words if re.match(r"[A-Z_]+=", each)]
        name, *options = words[len(variables) :]
        command = ["env", *variables, *self.driver(product, line), *options]
        if name in ("opt", "llc"):
            clang = self.toolchain(product)
            path = f"PATH={LlvmTools(clang, '', (), 60).folder}:{os.defpath}"
            command, words = ["env", path, "sh", "-c", line], re.findall(r"\w+\.o\b", line)
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        if function:
            return (self.function(words[-1], function),) * 2
        script = f"{render('sizes.sh')}sizes {words[-1]}"
        printed = subprocess.check_output(["sh", "-c", script], cwd=self.folder)
        return tuple(map(int, printed.split()))

    def function(self, file, name):
        table = subprocess.check_output(["readelf", "-sWC", file], cwd=self.folder, text=True)
        return int(re.search(rf"(\d+) FUNC .* (\S*::)?{name}\b", table)[1])

    def toolchain(self, product, line=""):
        name, version = product.split()
        [compiler] = (each.name for each in COMPILERS.values() if each.product == name)
        cross = re.match(r"(\S+)-g(cc|\+\+) ", line)
        target = next((t for t in PRESETS if cross and parse_target(t).gcc_triple == cross[1]), "")
        installed = self.bench.catalog.installed(compiler, target)
        found = {short_version(each.version): each for each in installed}.get(version)
        language = {"rustc": Language.RUST, "swiftc": Language.SWIFT}.get(compiler, Language.C)
        return found or toolchain(self.bench, f"{compiler}@{version}", language, target)

    def driver(self, product, line=""):
        """The program behind "GCC 14.2", with the paths of its headers."""
        found = self.toolchain(product, line)
        paths = [each for each in found.command[1:] if "/" in each]
        return [found.command[0], *paths, *(found.cxx_flags if ".cpp" in line else ())]

    def verdicts(self, body, test):
        """Whether the suspect and the reference pass the regression test in the file `test`."""
        (ours, product, function, *_), *others = COMMAND.findall(body)
        named = re.search(r"fails it, and (\w+ \S+) passes it", " ".join(body.split()))
        theirs, other, twin, *_ = next(each for each in others if not named or each[1] == named[1])
        text, sources = test.read_text(), sources_in(body)
        fixed = text.replace(f" {LEVEL.search(ours)[0]}", f" {LEVEL.search(theirs)[0]}", 1)
        fixed = fixed.replace(f'"{LEVEL.search(ours)[0]}', f'"{LEVEL.search(theirs)[0]}', 1)
        if baseline := sources.get(f"base{test.suffix}"):
            fixed = fixed.replace(sources[f"case{test.suffix}"], baseline)
        if twin != function:
            fixed = fixed.replace(f"{function}|", f"{twin}|")
        return self.passes(text, test.suffix, product, ours), self.passes(
            fixed, test.suffix, other, theirs
        )

    def passes(self, text, suffix, product, line=""):
        driver = self.driver(product, line)
        if product.startswith("GCC"):
            text = re.sub(r"--target=\S+", "", text)
        (file := self.folder / f"pr{suffix}").write_text(text)
        if "dg-do" in text:
            require(shutil.which("tclsh"), "needs tclsh")
            (script := self.folder / "dg.tcl").write_text(DEJAGNU)
            done = subprocess.run(["tclsh", script, file, *driver], capture_output=True, text=True)
        else:
            checker = max(Path("/usr/lib").glob("llvm-*/bin/FileCheck"), default=None)
            require(checker, "needs FileCheck, from Debian's llvm-19-tools")
            if run := re.search(r"RUN: %\w+ (.*) \| %?FileCheck %s", text):
                options = run[1].replace("%s", str(file)).split()
            else:
                options = re.search(r"//@ compile-flags: (.*)", text)[1].split()
                options += [f"--edition={each}" for each in re.findall(r"//@ edition: (.*)", text)]
                options += ["--emit=asm=/dev/stdout", str(file)]
            command = ["env", "RUSTC_BOOTSTRAP=1", *driver, *options]
            assembly = subprocess.check_output(command, cwd=self.folder, text=True)
            done = subprocess.run([checker, file], input=assembly, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode == 0
