"""The manual's commands run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.publishing import OwnBroker
from tests.support.stack import run_cli

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
ANY_MACHINE = "dropless init --free-ports --set prometheus.enabled=false --set grafana.enabled=false"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", ["home", "fleet", "fix-a-mapping"])
def test_a_walkthrough_gives_the_output_that_it_shows(tmp_path, name):
    page = ROOT / "docs" / "walkthroughs" / f"{name}.md"
    with OwnBroker(tmp_path).running() as broker:
        script = (
            "".join(blocks(page, "sh"))
            .replace("dropless init", ANY_MACHINE)
            .replace("1883", str(broker.port))
        )
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        try:
            done = subprocess.run(
                ["bash", "-ec", script],
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                text=True,
                timeout=240,
            )
        finally:
            run_cli("down", cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    shown = "".join(blocks(page, "text")).splitlines()
    assert shown
    for line in shown:
        assert line in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_its_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                target,
                anchor,
            )
