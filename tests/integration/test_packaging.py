"""Each way to install, from a fresh clone of the last commit."""

import sys

import pytest

import hintfast as hf
from tests.c.building import EXAMPLES, ROOT, compile_c, run
from tests.c.cython_consumer import build_and_run_extension

pytestmark = pytest.mark.toolchain


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A new repository, since pip's partial clone of a shallow checkout would fetch forever."""
    directory, archive = (
        tmp_path_factory.mktemp("clone"),
        tmp_path_factory.mktemp("tar") / "head.tar",
    )
    run("git", "archive", "--output", archive, "HEAD", cwd=ROOT)
    run("tar", "-xf", archive, cwd=directory)
    author = "-c", "user.name=hintfast", "-c", "user.email=hintfast@localhost"
    for command in ["init"], ["add", "--all"], [*author, "commit", "--message=The last commit"]:
        run("git", *command, cwd=directory)
    return directory


def install_and_train(requirement, directory):
    """Install into a new environment, run a smoke test, and return the package directory."""
    python = directory / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", directory / "venv")
    run(python, "-I", "-m", "pip", "install", "--quiet", requirement, cwd=directory)
    installed = run(python, "-I", "-m", "pip", "list", "--format=freeze").split()
    assert {line.split("==")[0] for line in installed} == {"hintfast", "numpy", "pip"}
    run(python, "-I", ROOT / "tests" / "installed" / "train_and_export.py", cwd=directory)
    return next(directory.glob("venv/lib/*/site-packages/hintfast"))


def assert_c_programs_build(prefix, directory):
    environment = {"PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig"}
    assert run("pkg-config", "--modversion", "hintfast", **environment).strip() == hf.__version__
    flags = run("pkg-config", "--cflags", "--libs", "hintfast", **environment).split()
    program = compile_c(directory / "train", EXAMPLES / "train_with_hints.c", *flags)
    output = run(program, LD_LIBRARY_PATH=prefix / "lib")
    assert "the network predicts -0." in output

    run("cmake", "-S", EXAMPLES, "-B", directory / "cmake", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", directory / "cmake")
    assert run(directory / "cmake" / "train_with_hints") == output
    version = prefix / "lib" / "cmake" / "hintfast" / "hintfast-config-version.cmake"
    assert f"PACKAGE_VERSION {hf.__version__})" in version.read_text()


@pytest.fixture(scope="module")
def dist(clone, tmp_path_factory):
    """`build` makes the sdist, unpacks it, and builds the wheel there."""
    directory = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", directory, clone, cwd=directory)
    return directory


def test_wheel_installs(dist, tmp_path):
    package = install_and_train(*dist.glob("*.whl"), tmp_path)
    assert_c_programs_build(package, tmp_path)
    build_and_run_extension(package, tmp_path / "cython")


def test_sdist_installs(dist, tmp_path):
    install_and_train(*dist.glob("*.tar.gz"), tmp_path)


def test_git_url_installs(clone, tmp_path):
    install_and_train(f"git+file://{clone}", tmp_path)


def test_make_installs_c_library(clone, tmp_path):
    prefix = tmp_path / "prefix"
    run("make", "install", f"PREFIX={prefix}", f"PYTHON={sys.executable}", cwd=clone)
    assert_c_programs_build(prefix, tmp_path)
