"""Each package imports only those before it, and only the estimators import scikit-learn."""

import ast
import re
from pathlib import Path

import pytest

import hintfast

PACKAGE_DIRECTORY = Path(hintfast.__file__).parent
LAYERS = [
    *("_kernels", "reference", "extras", "locations", "migration"),
    *("data", "objectives", "hints", "models", "kernels", "training", "diagnostics"),
    *("estimators", "storage", "export", "plot", "__init__"),
]
ESTIMATOR_DEPENDENCIES = {"cloudpickle", "joblib", "scipy", "sklearn", "threadpoolctl"}


def list_imports(path):
    """Return the dotted names that a Python module imports, lazily or inside a function too."""
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name.split(".") for name in names]


def get_layer(path):
    return path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")


def test_every_module_has_a_layer():
    assert set(map(get_layer, PACKAGE_DIRECTORY.rglob("*.py"))) == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_earlier_layers(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        for package, *parts in list_imports(path) if get_layer(path) == layer else ():
            if package == "hintfast" and parts:
                assert parts[0] in allowed, path
            assert package not in ESTIMATOR_DEPENDENCIES or layer == "estimators", path


def test_kernels_import_no_python_module_of_the_package():
    paths = list((PACKAGE_DIRECTORY / "_kernels").rglob("*.p[xy][dix]"))
    assert paths
    for path in paths:
        pattern = r"^\s*(from hintfast\S* import|import hintfast)"
        assert not re.search(pattern, path.read_text(), re.MULTILINE), path
