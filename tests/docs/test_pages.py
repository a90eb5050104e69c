import os
import re
import subprocess
import sys

import pytest

from checkpointd._v1 import checkpointd_pb2 as pb
from tests.support.pages import ROOT, blocks, run_python_blocks
from tests.support.programs import program
from tests.support.servers import ServerProcess


@pytest.fixture
def address():
    with ServerProcess("memory://") as server:
        yield server.address


def test_the_python_page_prints_what_it_says(address, tmp_path):
    run_python_blocks("docs/python.md", sys.executable, address, tmp_path)


def test_the_contract_page_shows_each_call_and_its_answer(address):
    script = "".join(blocks("docs/contract.md", "sh")).replace("127.0.0.1:7733", address)
    expected = re.findall(r"  # (.*)", script)
    marked = re.sub(r"  # .*", "; echo ----", script)
    path = f"{program('grpcurl').parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(["bash", "-ec", f"exec 2>&1\n{marked}"], capture_output=True, text=True, env={"PATH": path})

    assert ran.returncode == 0, ran.stdout
    for wanted, answer in zip(expected, ran.stdout.split("----\n")[:-1], strict=True):
        assert wanted in answer
    assert set(re.findall(r"call (\w+) ", script)) == set(
        pb.DESCRIPTOR.services_by_name["CheckpointService"].methods_by_name
    )


@pytest.mark.parametrize(
    ("example", "ending"),
    [
        ("counter.py", "[8, 7, 6, 5, 4, 3, 2, 1]\n"),
        ("time_travel.py", "'Yours in haste']\nThe original: ['Dear customer,', 'Yours faithfully']\n"),
    ],
)
def test_an_example_runs(sqlite_server, example, ending):
    env = os.environ | {"CHECKPOINTD_ADDRESS": sqlite_server.address}
    assert subprocess.check_output([sys.executable, ROOT / "examples" / example], env=env, text=True).endswith(ending)


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                    page,
                    path,
                )
