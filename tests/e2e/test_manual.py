"""The manual against itself and against the program."""

import re

from tests.support.docs import ROOT

README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
COMMANDS = ["transcribe", "serve", "chat", "speak", "talk", "pull", "models", "bench"]
CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.M | re.S)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields the file and the anchor of each link into the checkout."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9](?![\w-])", text))


def parley_flags(page):
    """Yields each of Parley's flags on the page, after its command or None.

    A flag that stands alone counts as Parley's, so write another program's after its name.
    """
    blocks = "".join(CODE_BLOCK.findall(page.read_text())).replace("\\\n", " ")
    for code in [*re.split(r"[\n|]", blocks), *re.findall(r"`([^`]+)`", prose(page))]:
        call = re.search(rf"(?:parley\w*|\./dev.* run) ({'|'.join(COMMANDS)})\b(.*)", code)
        if call:
            yield from ((call[1], flag) for flag in flags_in(call[2]))
        elif re.match(r"--|parley |serve |.*PARLEY_FLAGS=", code):
            yield from ((None, flag) for flag in flags_in(code))


def test_links_lead_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    reached = [README]
    for page in reached:
        reached += {target for target, _ in links(page) if target in PAGES} - set(reached)
    assert not set(PAGES) - set(reached)


def test_every_flag_that_the_manual_names_exists(parley):
    known = {command: flags_in(parley(command, "--help").stdout) for command in COMMANDS}
    known[None] = flags_in(parley("--help").stdout).union(*known.values())
    named = {(page, *use) for page in PAGES for use in parley_flags(page)}
    assert {("serve", "--model"), (None, "--threads")} <= {use[1:] for use in named}
    assert not [(page.name, flag) for page, command, flag in named if flag not in known[command]]
