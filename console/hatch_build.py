"""Builds the console's page into the wheel. Without it all else works, so no failure here fails an install."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PageHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # `make build-console` builds it in place.
            return
        source, page = Path(self._scratch.name, "console"), Path(self._scratch.name, "page")
        npm = shutil.which("npm") or "npm"
        try:
            shutil.copytree(Path(self.root, "console"), source, ignore=shutil.ignore_patterns("node_modules"))
            for step in (["ci", "--omit=dev", "--ignore-scripts"], ["run", "build", "--", "--outDir", str(page)]):
                subprocess.run([npm, *step], cwd=source, check=True, timeout=300)
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"this wheel lacks the console's page, which needs Node and npm: {error}")
        else:
            build_data["force_include"][str(page)] = "checkpointd/_console/page"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
