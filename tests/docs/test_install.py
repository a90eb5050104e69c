"""The package as a user gets it: installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.console.browser import chromium, console_process, expect
from tests.support import servers
from tests.support.pages import ROOT, run_python_blocks

UV = ROOT / ".tools/uv/bin/uv"
PINS = ["--constraint", ROOT / "requirements-dev.txt"]


def run(*command, cwd=None, env=None):
    ran = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def install(folder, *requirements, env=None):
    run(UV, "venv", "--python", sys.executable, folder / "venv", cwd=folder)
    run(UV, "pip", "install", "--python", folder / "venv/bin/python", *requirements, cwd=folder, env=env)
    return folder / "venv/bin/python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def repository(folder):
    """The files as they are now, whether or not they are committed."""
    for name in ("client/python", "server", "console"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "node_modules", "page")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_an_installed_package_serves_its_console_and_runs_the_readme(wheel, tmp_path, monkeypatch, source):
    url = wheel.as_uri() if source == "wheel" else repository(tmp_path / "repository")
    python = install(tmp_path, *PINS, f"checkpointd[console,langgraph,server] @ {url}")
    monkeypatch.setattr(servers, "CHECKPOINTD", python.with_name("checkpointd"))
    with servers.ServerProcess(f"sqlite:///{tmp_path}/checkpointd.db") as server:
        run_python_blocks("README.md", python, server.address, tmp_path)
        without_node = {"PATH": str(python.parent)}
        with console_process(server.address, env=without_node) as url, chromium() as browser:
            (page := browser.new_page()).goto(url)
            expect(page.get_by_role("link", name="ticket-42")).to_be_visible()


def test_an_install_from_git_without_npm_succeeds_and_its_console_says_what_to_do(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("git", "basename", "sed", "uname"):  # Some of git's commands are scripts.
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    url, env = repository(tmp_path / "repository"), os.environ | {"PATH": str(tmp_path / "bin")}
    python = install(tmp_path, *PINS, f"checkpointd[console] @ {url}", env=env)
    ran = subprocess.run([python.with_name("checkpointd"), "console"], capture_output=True, text=True, timeout=60)
    assert ran.returncode == 1 and "install Node" in ran.stderr


def test_without_extras_it_is_a_thin_client_that_names_the_extra_it_lacks(wheel, tmp_path):
    python = install(tmp_path, *PINS, wheel)
    installed = run(UV, "pip", "freeze", "--python", python)
    assert not re.search("lang|sqlite|redis|mongo|asyncpg|asyncmy|opentelemetry", installed)
    for command, extra in [
        ([python.with_name("checkpointd"), "serve"], "server"),
        ([python.with_name("checkpointd"), "console"], "console"),
        ([python, "-c", "import checkpointd.langgraph"], "langgraph"),
        ([python, "-c", "import checkpointd.testing as t; t.serve().__enter__()"], "server"),
    ]:
        ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert ran.stderr.endswith(f"pip install 'checkpointd[{extra}]'\n")


def test_the_client_works_on_the_oldest_versions_that_it_declares(wheel, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    oldest = [
        one.replace(">=", "==") for one in project["dependencies"] + project["optional-dependencies"]["langgraph"]
    ]
    assert "langgraph==1.0" in oldest
    python = install(tmp_path, wheel, *oldest, "langgraph-prebuilt==1.0.0")
    with servers.ServerProcess("memory://") as server:
        run_python_blocks("README.md", python, server.address, tmp_path)
        run(python, ROOT / "tests/docs/old_langgraph.py", server.address, cwd=tmp_path)
