"""A screen of a project's real build, against the same builds run directly.

Run it in the project's folder, which must be clean. It builds there, and runs `--clean` after.
A clang for bare metal needs `--machine=-mcpu=...`, which chooses the direct build's libraries.
A download counts as cost, so repeat a run that had one.

    python -m benchmarks.project --build 'cmake -B out && cmake --build out' --artifact out/fw.elf \
        --clean 'rm -r out' --compiler gcc --releases 8,12,14
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from devtools.readelf import flash_and_ram, grew_most
from ims.config import load_settings
from ims.toolchains.building import build_tools
from ims.workbench import open_workbench

MOST_COST = 1.2


def timed(command, **options):
    """Its output, and its CPU-seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def environment_of(bench, name, target, machine, scratch):
    """The release first on PATH, as its user would have it, and none of the wrappers of ims."""
    release = bench.catalog.resolve(name, target=target)
    tools = build_tools(bench.catalog, release, flags=machine.split())
    folders = [*tools.folders, str(Path(tools.driver[0]).parent)]
    if release.compiler == "rustc":
        variables = {"RUSTC": tools.driver[0]}
    elif release.machine:
        variables = {}
    else:  # a downloaded compiler has to be told where its libraries are
        linking = [each for each in tools.link_flags if "-rpath" not in each]
        quiet = ["-Qunused-arguments"] * (release.compiler == "clang")
        for script, driver in (
            (release.compiler, tools.driver),
            (release.kind.cxx_driver, tools.cxx_driver),
        ):
            words = shlex.join((*driver, *quiet, *linking))
            (scratch / script).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (scratch / script).chmod(0o755)
        folders, variables = [str(scratch), *folders], {"CC": release.compiler}
    return os.environ | variables | {"PATH": os.pathsep.join((*folders, os.environ["PATH"]))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--build", "--artifact", "--clean", "--compiler", "--releases"):
        parser.add_argument(name, required=True)
    parser.add_argument("--machine", default="")
    asked = parser.parse_args()
    command = [sys.executable, "-m", "ims", "screen", "--findings", "0", "--no-workarounds"]
    command += ["--build", f"{asked.build} # {uuid.uuid4()}", "--artifact", asked.artifact]
    command += ["--compiler", asked.compiler, "--releases", asked.releases, "--json", "--yes"]
    (output, screened), (again, repeated) = timed(command), timed(command)
    (project,) = json.loads(output)["projects"]
    for each in project["unusable_releases"]:
        print(f"? {each['version']}: {each['reason']}\n{each['log']}")
    if len(project["releases"]) < 2:
        parser.error("--releases must name two or more that build the project")
    faults, bare = len(project["unusable_releases"]) + json.loads(again)["builds"], 0.0
    with open_workbench(load_settings()) as bench, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for release in project["releases"]:
            name = f"{asked.compiler}@{release['version']}"
            environment = environment_of(bench, name, project["target"], asked.machine, scratch)
            bare += timed(asked.build, shell=True, env=environment, stderr=subprocess.STDOUT)[1]
            theirs = flash_and_ram(shutil.copy(asked.artifact, scratch / release["version"]))
            subprocess.run(asked.clean, shell=True, check=True)
            ours = release["flash_bytes"], release["ram_bytes"]
            faults += ours != theirs
            print(f"{name}: flash and RAM {ours}, directly {theirs}")
        most, names = grew_most(scratch / project["older"], scratch / project["newer"])
    first = project["functions"][0]
    faults += max(first["growth"], 0) != max(most, 0)
    print(f"from {project['older']} to {project['newer']}: {first['name']} {first['growth']:+}")
    print(f"by the symbol tables: {', '.join(sorted(names)) if most else 'none'} {most:+}")
    print(f"{screened:.1f} CPU-seconds, bare builds {bare:.1f}: {screened / bare:.2f} times")
    print(f"a repeat: {repeated:.1f} CPU-seconds, {json.loads(again)['builds']} builds")
    return bool(faults) or screened > MOST_COST * bare


if __name__ == "__main__":
    sys.exit(main())
