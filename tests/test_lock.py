"""The test command installs locked versions, which the package's own ranges admit."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_lock_covers_and_satisfies_every_requirement():
    pins = {}
    for line in read("constraints.txt").splitlines():
        if not line.startswith("#"):
            name, version = re.fullmatch(r"([\w.-]+)==([\w.]+)(?: ; .+)?", line).groups()
            pins.setdefault(canonicalize_name(name), []).append(version)
    settings = tomllib.loads(read("pyproject.toml"))
    groups = settings["project"]["optional-dependencies"].values()
    wanted = [*settings["build-system"]["requires"], *settings["project"]["dependencies"]]
    for requirement in map(Requirement, [*wanted, *(x for group in groups for x in group)]):
        if requirement.name != "activeimg":
            versions = pins.get(canonicalize_name(requirement.name))
            assert versions, f"{requirement.name} is not locked. See CONTRIBUTING.md."
            assert all(x in requirement.specifier for x in versions), requirement
        assert {x.operator for x in requirement.specifier} <= {">=", "!="}, requirement


def test_the_readme_and_ci_run_the_same_locked_command():
    (command,) = (x for x in read("README.md").splitlines() if x.endswith("pytest"))
    assert "constraints.txt" in command
    assert f"{command} || exit" in read(".ci/run").splitlines()
