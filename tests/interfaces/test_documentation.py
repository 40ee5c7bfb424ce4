"""The commands and code blocks of the README and the tutorial run in order, the wheel works, and links resolve."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
INSTALL_PREFIX = re.compile(r"python3 -m venv \.venv && \.venv/bin/pip install \S+ && \.venv/bin/")
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\(([\w./-]+)(?:#[\w-]+)?\)")


def run_shell_script(script, working_directory, **extra_environment):
    """Run `script` in Bash, assert that every command in it succeeds, and return its standard output."""
    environment = ENVIRONMENT | extra_environment
    process = subprocess.run(["bash", "-ec", script], cwd=working_directory, env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode()


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_every_code_block_runs(page, tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    code_blocks = CODE_BLOCK.findall((REPOSITORY_ROOT / page).read_text(encoding="utf-8"))
    assert len(code_blocks) >= 4
    for language, code in code_blocks:
        if language == "python":
            exec(code, {})
            continue
        # The package is already installed, and the `pytest` block would run this test recursively.
        script = INSTALL_PREFIX.sub("", code)
        if script != "pytest\n":
            run_shell_script(script, tmp_path)


def test_wheel_in_read_only_directory_caches_kernels_in_user_cache(tmp_path):
    run_shell_script(f"'{sys.executable}' -m hatchling build -t wheel -d '{tmp_path}'", REPOSITORY_ROOT)
    site_directory = tmp_path / "site"
    cache_directory = tmp_path / "cache"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site_directory)
    # Permissions do not restrict root, but a regular file named __pycache__ prevents creating that directory.
    for package_directory in [path for path in site_directory.rglob("*") if path.is_dir()]:
        (package_directory / "__pycache__").touch()

    command = f"'{sys.executable}' -m postprob run '{REPOSITORY_ROOT}/examples/tic_tac_toe.csv' --model richards"
    environment = {"PYTHONPATH": str(site_directory), "XDG_CACHE_HOME": str(cache_directory)}
    first_output = run_shell_script(f"{command} --out first 2>&1", tmp_path, **environment)
    second_output = run_shell_script(f"{command} --out second 2>&1", tmp_path, **environment)
    assert "Compiling" in first_output
    assert "Compiling" not in second_output
    assert "958, of which 958 labelled" in second_output
    assert any(cache_directory.rglob("*.nbi"))


def test_every_relative_link_resolves():
    for page in [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]:
        for target in RELATIVE_LINK.findall(page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
