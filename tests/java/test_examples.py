"""The Java page and the hand-off example, run as a reader would, against the jars that `make build-java` installs."""

import shutil

from tests.java.projects import EXAMPLE, run_project, shell
from tests.support.pages import ROOT, blocks


def test_one_approval_passes_through_three_languages(sqlite_server, tmp_path):
    folder = tmp_path / "examples/handoff"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("node_modules", "target"))
    for name in (".venv", "client"):
        (tmp_path / name).symlink_to(ROOT / name)
    [script], [output] = blocks(EXAMPLE / "README.md", "sh"), blocks(EXAMPLE / "README.md", "text")
    assert shell(script, folder, sqlite_server) == output


def test_a_new_project_runs_the_programs_of_the_java_page(sqlite_server, tmp_path):
    page = ROOT / "docs/java.md"
    programs = [block for block in blocks(page, "java") if "static void main" in block]
    alibaba, langgraph4j, plain = blocks(page, "xml")
    for program, output in zip(programs, blocks(page, "text"), strict=True):
        dependencies = alibaba if "alibaba" in program else langgraph4j if "langgraph4j" in program else plain
        assert run_project(dependencies, program, tmp_path, sqlite_server) == output
