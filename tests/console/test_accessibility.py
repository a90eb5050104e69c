"""axe looks at every view."""

import pytest

from tests.console.screenshots import LOOKS, tour
from tests.support.pages import ROOT

SERIOUS = """async () => {
  await Promise.all(document.getAnimations().filter((one) => one.effect.getTiming().iterations < Infinity)
    .map((one) => one.finished.catch(() => {})));
  const { violations } = await axe.run();
  return violations.filter((one) => ["serious", "critical"].includes(one.impact))
    .flatMap((one) => one.nodes.map((node) => `${one.id}: ${node.html.slice(0, 200)} ${node.failureSummary}`));
}"""
EVERY_DAY = ("desktop-light", "phone-dark")


@pytest.mark.parametrize(
    "look", [look if look in EVERY_DAY else pytest.param(look, marks=pytest.mark.full) for look in LOOKS]
)
def test_no_view_has_a_serious_fault_or_is_wider_than_the_screen(new_page, url, look):
    page, faults = new_page(**LOOKS[look]), {}
    page.add_init_script(path=ROOT / "console/node_modules/axe-core/axe.min.js")
    for view in tour(page, url):
        faults[view] = page.evaluate(SERIOUS)
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], view
    assert {view: found for view, found in faults.items() if found} == {}
