"""Headless Chromium that talks to one server only."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def page_at(address):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(base_url=address, viewport={"width": 1400, "height": 900})
        page.set_default_timeout(90_000)
        # Older releases cover the registry with an announcement on the first visit.
        dismissed = "_mlflow_model_registry_promo_modal_dismissed"
        page.add_init_script(f"if (self === top) localStorage.setItem('{dismissed}', 'true')")
        # MLflow's assistant panel would make the server look for language models.
        page.route(
            lambda url: not url.startswith(f"{address}/") or "/mlflow/assistant" in url,
            lambda route: route.abort(),
        )
        yield page
        browser.close()


def set_alias(page, model, version, alias):
    page.goto(f"/#/models/{model}/versions/{version}")
    page.get_by_role("button", name="Add", exact=True).first.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("combobox").fill(alias)
    page.keyboard.press("Enter")
    dialog.get_by_text("Add/Edit alias").click()
    dialog.get_by_role("button", name="Save aliases").click()
    return dialog


def watch(page, address):
    """A list that grows with each error, dialog and outside request from now on."""
    trouble = []

    def on_console(message):
        # MLflow probes its own server for features that may be off, such as presigned links.
        is_probe = message.text.startswith("Failed to load resource") and message.location[
            "url"
        ].startswith(f"{address}/")
        if message.type == "error" and not is_probe:
            trouble.append(message.text)

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith((f"{address}/", "data:")):
            trouble.append(request.url)

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    return trouble


def metric_by_run_name(page, metric):
    """On a comparison page: what stands in the metric's row, below each run's name."""
    link, row = page.get_by_role("link", name=metric), None
    while row is None:  # None while the table is drawn again
        link.wait_for()
        row = link.bounding_box()
    found = {}
    for name in page.locator("tr", has_text="Run Name:").locator("td").all():
        column = name.bounding_box()
        point = [column["x"] + column["width"] / 2, row["y"] + row["height"] / 2]
        text = page.evaluate("point => document.elementFromPoint(...point).innerText", point)
        found[name.inner_text().strip()] = float(text)
    return found
