import html
from pathlib import Path

from tests.vectors import HOSTILE, write_vectors


def test_the_page_shows_calls_and_keeps_names_as_text(cli):
    data = write_vectors([HOSTILE])
    cli("evaluate", "good.npy", "blind.npy", *data, "--json", "a.json", expect=1)

    cli("compare", "a.json", "--html", "page.html")

    page = Path("page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert f">{html.escape(HOSTILE)}</th>" in page
    assert page.count("▼ worse") == 1

    cli("compare", "absent.json", "--html", "page.html", expect=2)
    assert "worse" not in Path("page.html").read_text(encoding="utf-8")
