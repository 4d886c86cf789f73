"""Prints the lowest versions that pyproject.toml allows, as pip requirements, one to a line."""

import tomllib

from packaging.requirements import Requirement

from compat.toolchains import CHECKOUT

DEVELOPMENT_EXTRAS = ("lint", "test")


def lowest_requirements(project):
    """Pin each dependency that users install, those of extras included, to its lower bound."""
    extras = project["optional-dependencies"]
    texts = [text for name in extras if name not in DEVELOPMENT_EXTRAS for text in extras[name]]
    for requirement in map(Requirement, [*project["dependencies"], *texts]):
        if requirement.name == project["name"]:
            continue  # one extra that includes another
        bounds = [each.version for each in requirement.specifier if each.operator == ">="]
        if not bounds:
            raise SystemExit(f"pyproject.toml: give {requirement.name} a lower bound, with >=")
        requirement.specifier &= f"=={bounds[0]}"
        yield str(requirement)


if __name__ == "__main__":
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    print(*lowest_requirements(project), sep="\n")
