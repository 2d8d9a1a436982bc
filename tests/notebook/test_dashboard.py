"""The manager's page and the dashboard notebook, in a real browser."""

import pytest
from playwright.sync_api import expect

import oag_forensics as oag
from tests.conftest import SAMPLES
from tests.forge import ABSENT, run
from tests.metrics.helpers import accepted_delivery, model_call, run_events
from tests.notebook.conftest import run_notebook

# JavaScript that lists each text in a chart that sticks out of the chart or overlaps another text.
MISPLACED_TEXT = """() => [...document.querySelectorAll(".chart svg")].flatMap((svg) => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].filter((t) => t.textContent && t.getAttribute("opacity") !== "0");
    const boxes = texts.map((text) => text.getBoundingClientRect());
    const overlaps = (a, b) => a !== b && a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    const sticksOut = (a) => a.left < frame.left - 2 || a.right > frame.right + 2 || a.top < frame.top - 2;
    return texts.filter((_, n) => sticksOut(boxes[n]) || boxes.some((b) => overlaps(boxes[n], b))).map((t) => t.textContent);
})"""  # noqa: E501


@pytest.fixture(scope="module")
def quarter_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "quarter.html"
    oag.load(SAMPLES / "quarter" / "case.toml").metrics().export(path)
    return path


def open_page(page, path, width=1280):
    errors = []
    page.on("pageerror", errors.append)
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(path.as_uri())
    expect(page.locator(".chart svg")).to_have_count(page.locator(".chart").count())
    assert (errors, page.evaluate(MISPLACED_TEXT)) == ([], [])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_shows_the_samples_patterns_and_filters_by_workflow(
    page, quarter_page, screenshot, width
):
    open_page(page, quarter_page, width)
    screenshot(f"dashboard-{width}")
    for insight in (
        "docs.search failed",
        "northwind failed",
        "longest for sam@",
        "swift-1 is cheaper per token but",
    ):
        expect(page.locator(".stands-out")).to_contain_text(insight)
    expect(
        page.locator("figure", has_text="Runs that were replayed").locator("svg")
    ).to_be_visible()

    page.locator(".chart .mark-rect path").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("accepted outcomes")
    whole = page.locator(".value").first.inner_text()
    page.get_by_label("Workflow").first.select_option(label="document_intake")
    expect(page.locator(".value").first).not_to_have_text(whole)
    expect(page.locator(".chart svg").first).to_contain_text("document_intake")
    expect(page.locator("main")).not_to_contain_text("payment_patch")


def test_without_scripts_the_page_shows_tables(chromium, quarter_page):
    with chromium.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(quarter_page.as_uri())
        for media in ("screen", "print"):
            page.emulate_media(media=media)
            expect(page.get_by_role("cell", name="as400_migration").first).to_be_visible()


@pytest.mark.parametrize(
    "events",
    [[], run(1, timestamp=ABSENT), run_events("a", model_call(cost_usd=ABSENT))],
    ids=range(3),
)
def test_a_card_with_no_data_shows_a_sentence_and_not_a_zero(page, forge, tmp_path, events):
    forge.load(events).metrics().export(tmp_path / "p.html")
    open_page(page, tmp_path / "p.html")
    expect(page.locator("figure").first).to_contain_text("No cost is recorded")
    expect(page.locator("main")).not_to_contain_text("$0")


def test_the_banner_says_when_the_ledger_is_broken(page, cli, tmp_path):
    result = cli("dashboard", SAMPLES / "tampered" / "case.toml", "-o", tmp_path / "p.html")
    assert result.returncode == 1
    open_page(page, tmp_path / "p.html")
    expect(page.locator(".banner")).to_contain_text("The ledger is broken.")
    expect(page.locator(".banner")).to_contain_text("2 runs that cannot be trusted")


def test_long_names_with_markup_and_credentials_are_shown_safely(page, forge, tmp_path):
    token, events = "gh" + "p_" + "aBcD" * 9, []
    for number in range(120):
        name = f"{number % 30} </script><img src=x onerror=alert(1)> '\0 {token} {'long ' * 40}"
        failure = {"type": "tool.failed", "tool": name, "error": name}
        events += run_events(
            f"r{number}",
            model_call(model=name),
            failure,
            *accepted_delivery(),
            workflow=name,
            at=number * 86400,
        )
    forge.load(events).metrics().export(path := tmp_path / "p.html")
    open_page(page, path, 360)
    expect(page.locator(".chart svg").first).to_contain_text("other")
    assert (token[:10] in path.read_text("utf-8"), path.stat().st_size < 3_000_000) == (False, True)


def test_the_notebook_filters_lists_the_runs_behind_a_bar_and_exports(
    page, lab, screenshot, tmp_path
):
    with lab() as url:
        run_notebook(page, url, "dashboard")
        first = page.locator(".chart svg").first
        expect(first).to_contain_text("as400_migration")
        page.get_by_label("Workflow", exact=True).select_option(label="payment_patch")
        expect(first).not_to_contain_text("as400_migration")
        page.locator("figure", has_text="By model").locator(".mark-rect path").last.click(
            position={"x": 9, "y": 5}
        )
        expect(page.locator(".oag-drawer")).to_contain_text("payment_patch: swift-1")
        expect(
            page.locator(".oag-drawer").get_by_role("cell", name="swift-1").first
        ).to_be_in_viewport()
        screenshot("dashboard-notebook")
        page.get_by_role("button", name="Export the dashboard").click()
        expect(page.get_by_text("dashboard.html")).to_contain_text("Wrote")
        assert "workflow payment_patch" in (tmp_path / "oag-workbench/dashboard.html").read_text(
            "utf-8"
        )
