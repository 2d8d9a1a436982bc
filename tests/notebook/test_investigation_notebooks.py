from playwright.sync_api import expect

from tests.investigate.conftest import failing_stages
from tests.notebook.conftest import run_notebook

INCIDENT = "oag-workbench/sample_ledgers/incident"


def test_from_an_invoice_number_to_a_failing_test(page, lab, screenshot, tmp_path, monkeypatch):
    def open_run_of(invoice):
        page.get_by_label("Search", exact=True).fill(invoice)
        page.get_by_label("Search", exact=True).press("Enter")
        expect(hits := page.locator(".dataTable").first.locator("tbody tr")).to_have_count(1)
        hits.click()

    with lab() as url:
        run_notebook(page, url, "investigation")
        expect(page.get_by_role("cell", name="not tested").first).to_be_visible()
        page.get_by_label("Test the controls on all runs").check()
        expect(page.get_by_role("cell", name="not tested")).to_have_count(0)
        open_run_of("INV-20417")
        expect(page.locator("p[data-pick]", has_text="duplicate_effect")).to_be_visible()
        page.locator(".lanes tr", has_text="duplicate_effect").click()
        expect(page.locator("h3:text-is('Actions') + table")).to_contain_text("2 operations")
        screenshot("investigation", page.get_by_label("Search", exact=True))
        page.locator(".noUi-handle").press("Home")
        expect(page.locator(".state.current")).to_contain_text("received")

        page.get_by_role("button", name="Find related runs").click()
        expect(page.get_by_role("cell", name="idempotency_key_missing").last).to_be_visible()
        expect(page.get_by_role("cell", name="incident signature")).to_have_count(3)
        page.get_by_role("tab", name="Compare").click()
        expect(page.get_by_role("row", name="tool_registry_version 8 7")).to_be_visible()
        screenshot("investigation-compare", page.get_by_role("tab", name="Compare"))

        page.get_by_role("tab", name="Notes and report").click()
        page.get_by_label("Note on this event").fill("Registry 8 gives each retry a new key.")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.get_by_role("cell", name="Registry 8 gives")).to_be_visible()
        page.get_by_role("button", name="Export the incident report").click()
        expect(page.get_by_text("incident_report.html")).to_be_visible()

        page.get_by_role("tab", name="Replay and test").click()
        page.get_by_label("Stages").fill(f"{INCIDENT}/stages_revised.py")
        page.get_by_role("button", name="Back-test the gates").click()
        expect(page.get_by_text("would have stopped 11 deliveries")).to_be_visible()
        page.get_by_label("Stages").fill(f"{INCIDENT}/stages.py")
        page.get_by_role("button", name="Replay this run").click()
        expect(page.get_by_role("row", name="payments.refund refused")).to_have_count(2)
        page.get_by_label("In the test, this gate must fail").select_option(label="business_rules")
        page.get_by_role("button", name="Export a regression test").click()
        expect(page.get_by_text("Run it with pytest")).to_be_visible()

    exported = tmp_path / "oag-workbench/test_regression.py"
    assert failing_stages(exported) == ["business_rules"]
    monkeypatch.setenv("OAG_STAGES", str(tmp_path / INCIDENT / "stages_revised.py"))
    assert failing_stages(exported) == []
    page.goto((tmp_path / "oag-workbench/incident_report.html").as_uri())
    expect(page.get_by_text("Registry 8 gives")).to_be_visible()
    screenshot("incident-report")


def test_the_contract_review_notebook_shows_defects_and_refused_outputs(page, lab, screenshot):
    with lab() as url:
        run_notebook(page, url, "contract_review")
        expect(page.get_by_role("cell", name="divert_trucks")).to_be_visible()
        expect(page.get_by_text("The contract would refuse 1 of 3")).to_contain_text("0 defects")
        screenshot("contract-review", page.get_by_role("heading", name="The loose contract"))
