import pytest
from playwright.sync_api import expect

import oag_forensics as oag
from tests.conftest import SAMPLES
from tests.forge import ABSENT, run
from tests.metrics.test_tables import call, delivery, work
from tests.notebook.conftest import run_notebook

# Every chart's text lies within its chart, and none covers another.
MISPLACED_TEXT = """() => [...document.querySelectorAll(".chart svg")].flatMap((svg) => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].filter((t) => t.textContent && t.getAttribute("opacity") !== "0");
    const boxes = texts.map((text) => text.getBoundingClientRect());
    const meets = (a, b) => a !== b && a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
    const strays = (a) => a.left < frame.left - 2 || a.right > frame.right + 2 || a.top < frame.top - 2;
    return texts.filter((_, n) => strays(boxes[n]) || boxes.some((b) => meets(boxes[n], b))).map((t) => t.textContent);
})"""  # noqa: E501


@pytest.fixture(scope="module")
def quarter(tmp_path_factory):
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
def test_the_page_tells_the_quarters_stories(page, quarter, screenshot, width):
    open_page(page, quarter, width)
    screenshot(f"dashboard-{width}")
    for story in (
        "docs.search failed",
        "northwind failed",
        "longest for sam@",
        "swift-1 is cheaper per token but",
    ):
        expect(page.locator(".stands-out")).to_contain_text(story)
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


def test_with_no_script_the_figures_are_still_there(chromium, quarter):
    with chromium.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(quarter.as_uri())
        for media in ("screen", "print"):
            page.emulate_media(media=media)
            expect(page.get_by_role("cell", name="as400_migration").first).to_be_visible()


def test_a_period_is_set_against_the_one_before(cli, tmp_path):
    cli(
        "dashboard",
        SAMPLES / "quarter" / "case.toml",
        "--since",
        "2026-09-01",
        "--until",
        "2026-09-30",
        "-o",
        tmp_path / "p.html",
    )
    assert "The previous period is 2 Aug 2026 to 31 Aug 2026." in (tmp_path / "p.html").read_text(
        "utf-8"
    )


def test_an_outage_is_one_spell_and_a_period_says_what_its_runs_cover(cli, tmp_path):
    period = ("--since", "2026-09-01", "--until", "2026-10-10")
    cli("dashboard", SAMPLES / "quarter" / "case.toml", *period, "-o", tmp_path / "p.html")
    text = (tmp_path / "p.html").read_text("utf-8")
    assert (
        "19 of 19 calls (100%) starting on 8 Sep 2026 and ending on 10 Sep 2026, against 0%" in text
    )
    assert "10 Oct 2026; its runs date from 1 Sep 2026 to 29 Sep 2026" in text


def test_flat_spending_is_shown_as_flat(forge, tmp_path):
    events = [e for n in range(6) for e in work(f"r{n}", call(), at=n * 43_200)]
    forge.load(events).metrics(since="2026-07-01").export(tmp_path / "p.html")
    assert "= from $3.00 in the first half to $3.00 in the second" in (
        tmp_path / "p.html"
    ).read_text("utf-8")


@pytest.mark.parametrize(
    "events", [[], run(1, timestamp=ABSENT), work("a", call(cost_usd=ABSENT))], ids=range(3)
)
def test_what_is_not_recorded_gets_a_sentence(page, forge, tmp_path, events):
    forge.load(events).metrics().export(tmp_path / "p.html")
    open_page(page, tmp_path / "p.html")
    expect(page.locator("figure").first).to_contain_text("No cost is recorded")
    expect(page.locator("main")).not_to_contain_text("$0")


def test_a_broken_ledgers_page_says_so_first(page, cli, tmp_path):
    assert (
        cli("dashboard", SAMPLES / "tampered" / "case.toml", "-o", tmp_path / "p.html").returncode
        == 1
    )
    open_page(page, tmp_path / "p.html")
    expect(page.locator(".banner")).to_contain_text("The record is broken.")
    expect(page.locator(".banner")).to_contain_text("2 runs that cannot be trusted")


def test_many_long_hostile_and_secret_names(page, forge, tmp_path):
    token, events = "gh" + "p_" + "aBcD" * 9, []
    for number in range(120):
        name = f"{number % 30} </script><img src=x onerror=alert(1)> '\0 {token} {'long ' * 40}"
        failure = {"type": "tool.failed", "tool": name, "error": name}
        events += work(
            f"r{number}", call(model=name), failure, *delivery(), workflow=name, at=number * 86400
        )
    forge.load(events).metrics().export(path := tmp_path / "p.html")
    open_page(page, path, 360)
    expect(page.locator(".chart svg").first).to_contain_text("other")
    assert (token[:10] in path.read_text("utf-8"), path.stat().st_size < 3_000_000) == (False, True)


def test_the_notebook(page, lab, screenshot, tmp_path):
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
