import argparse
import platform
from importlib.metadata import version

from benchmarks import (
    completion,
    components,
    estimators,
    factors,
    files,
    gpu,
    kernels,
    least_squares,
    races,
    scale,
    scaling,
    small_calls,
    speed_map,
    subset,
)
from dyads._kernels.threads import thread_count

SECTIONS = {
    "races": races.headline,
    "layouts": races.layouts,
    "others": races.others,
    "map": speed_map.speed_map,
    "small": small_calls.common_calls,
    "memory": scaling.memory,
    "growth": scaling.growth,
    "kernels": kernels.bandwidth_shares,
    "estimators": estimators.against_scikit_learn,
    "files": files.reading,
    "startup": scaling.startup,
    **least_squares.SECTIONS,
    **subset.SECTIONS,
    **completion.SECTIONS,
    **scale.SECTIONS,
    "gpu": gpu.races,
    **factors.SECTIONS,
    **components.SECTIONS,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
chosen = parser.parse_args().sections or list(SECTIONS)
if unknown := set(chosen) - set(SECTIONS):
    parser.error(f"no section named {', '.join(sorted(unknown))}")

libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
print(f"{platform.machine()}, {thread_count()} threads; {libraries}")
for section in chosen:
    print(f"\n## {section}\n")
    SECTIONS[section]()
