"""Installs conda-forge's build of a program in a folder, on a machine that need not have conda."""

import argparse
import asyncio
from pathlib import Path

import rattler

WINDOWS = rattler.GenericVirtualPackage(rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0"))


async def install(folder, package, platform):
    is_native = platform == rattler.Platform.current()
    system = rattler.VirtualPackage.detect() if is_native else [WINDOWS]
    records = await rattler.solve(["conda-forge"], [package], platforms=[platform, "noarch"], virtual_packages=system)
    await rattler.install(records, folder, platform=platform, show_progress=False)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--platform", choices=["win-64"], help="install for Windows, and not for this machine")
parser.add_argument("folder", type=Path)
parser.add_argument("package")
arguments = parser.parse_args()
platform = rattler.Platform(arguments.platform) if arguments.platform else rattler.Platform.current()
asyncio.run(install(arguments.folder.absolute(), arguments.package, platform))
