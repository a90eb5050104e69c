"""The Java page and the hand-off example, run as a reader would, against the jars that `make build-java` installs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/handoff"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def shell(script, folder, server):
    environment = os.environ | {"CHECKPOINTD_ADDRESS": server.address}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return re.sub(r"\x1b\[0m", "", done.stdout)  # Debian's Maven prints these even in batch mode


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
    examples = list(zip(blocks(page, "xml"), programs, blocks(page, "text"), strict=True))
    assert len(examples) == 2
    for dependencies, program, output in examples:
        pom = re.sub(r"(?s)(?<=<dependencies>).*(?=</dependencies>)", dependencies, (EXAMPLE / "pom.xml").read_text())
        (tmp_path / "pom.xml").write_text(pom)
        (tmp_path / "Main.java").write_text(program)
        script = 'mvn --quiet dependency:build-classpath -Dmdep.outputFile=path; java -cp "$(cat path)" Main.java'
        assert shell(script, tmp_path, sqlite_server) == output
