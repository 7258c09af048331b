import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs import pages


@pytest.mark.parametrize(
    "page", [*pages.PAGES, *pages.NOTEBOOKS, *pages.ROOT.glob("examples/*.md")], ids=lambda page: page.name
)
def test_every_relative_link_leads_somewhere(page):
    broken = []
    for link in pages.links(page):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if not parts.scheme and not (
            target.exists() and (not parts.fragment or parts.fragment in pages.anchors(target))
        ):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page():
    listed = {urlsplit(link).path for link in pages.links(pages.PAGES[0])}
    assert not {f"docs/{page.name}" for page in pages.PAGES[1:]} - listed


def test_the_pages_that_code_and_settings_name_exist():
    sources = (
        path for folder in ("climapred", "configs", "pipelines") for path in pages.ROOT.glob(f"{folder}/**/*")
    )
    texts = (path.read_text("utf-8") for path in sources if path.suffix in (".py", ".yaml", ".sbatch"))
    named = {name for text in texts for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert not {name for name in named if not (pages.ROOT / name).exists()}
