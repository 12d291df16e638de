import subprocess
import sys
import zipfile
from pathlib import Path

import credax

ROOT = Path(__file__).parents[1]


def test_the_public_names_load_no_heavy_extra_and_set_no_jax_option():
    program = """
import sys, jax
before = dict(jax.config.values)
from credax import *
assert not {"transformers", "matplotlib", "torch", "pandas"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_public_name_is_in_the_manual():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in credax.__all__ if f"`{name}" not in page] == []


def test_the_wheel_holds_one_package_with_its_data(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"credax"}
    sources = [path for path in (ROOT / "credax").rglob("*.*") if path.suffix != ".pyc"]
    assert {path.relative_to(ROOT).as_posix() for path in sources} <= names
    bundled = (ROOT / "models").rglob("*.*")
    assert {f"credax/{path.relative_to(ROOT).as_posix()}" for path in bundled} <= names
