"""The manual against itself and against the program."""

import re

import pytest

from tests.support.docs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9](?![\w-])", text))


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme]


@pytest.mark.parametrize("command", ["transcribe", "serve", "chat", "talk", "pull", "bench"])
def test_every_flag_is_described(parley, command):
    described = flags_in("\n".join(page.read_text() for page in PAGES))
    assert not flags_in(parley(command, "--help").stdout) - described - {"--help"}


def test_every_limit_of_the_server_is_listed(parley):
    flags = flags_in(parley("serve", "--help").stdout) - {"--max-active"}  # that one is a beam
    limits = {
        flag for flag in flags if re.search(r"^--(http-)?max-|-mb$|(timeout|idle)-secs$", flag)
    }
    assert len(limits) > 10
    listed = (ROOT / "docs/operations.md").read_text().partition("\n## Limits\n")[2]
    assert not limits - flags_in(listed)
