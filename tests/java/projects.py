"""New Maven projects, as a reader would make them, on the jars that `make build-java` installs."""

import os
import re
import subprocess

from tests.support.pages import ROOT

EXAMPLE = ROOT / "examples/handoff"


def dependency(coordinates):
    group, artifact, version = coordinates.split(":")
    parts = f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
    return f"<dependency>{parts}</dependency>"


def jvm(module, main):
    """The command that runs a class of a module's tests, as `make build-java` has built it."""
    target = ROOT / "client/java" / module / "target"
    path = f"{target / 'classes'}:{target / 'test-classes'}:{(target / 'classpath.txt').read_text()}"
    return ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path, f"io.github.checkpointd.{main}"]


def shell(script, folder, server):
    environment = os.environ | {"CHECKPOINTD_ADDRESS": server.address}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return re.sub(r"\x1b\[0m", "", done.stdout)  # Debian's Maven prints these even in batch mode


def run_project(dependencies, program, folder, server):
    """What the program prints. Its class path is left in the file `path`."""
    pom = re.sub(r"(?s)(?<=<dependencies>).*(?=</dependencies>)", dependencies, (EXAMPLE / "pom.xml").read_text())
    (folder / "pom.xml").write_text(pom)
    (folder / "Main.java").write_text(program)
    script = """
        export JDK_JAVA_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        mvn --quiet dependency:build-classpath -Dmdep.outputFile=path
        java -cp "$(cat path)" Main.java
    """
    return shell(script, folder, server)
