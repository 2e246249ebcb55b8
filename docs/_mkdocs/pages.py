"""MkDocs hooks that turn pages written for a repository browser into a self-contained site.

The README and the changelog become pages, and so does each source file that a page links to.
Formulas become MathML, which browsers draw with no script.
"""

import html
import os
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File

log = get_plugin_logger("pages")

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
ROOT_PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
# The path of a relative link, without its fragment.
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
MATH_FENCE = re.compile(r"^```math\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def _uri(path):
    """Where a file of the repository lies among the site's sources."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return ROOT_PAGES.get(path) or f"source/{path.relative_to(ROOT).as_posix()}.md"


def _listing(path):
    language = "python" if path.suffix == ".py" else "text"
    return (
        f"---\nsearch:\n  exclude: true\n---\n# {path.relative_to(ROOT).as_posix()}\n\n"
        f"````{language}\n{path.read_text('utf-8')}````\n"
    )


def on_files(files, config):
    pages = [*ROOT_PAGES, *DOCS.rglob("*.md")]
    linked = {
        (page.parent / link).resolve()
        for page in pages
        for link in LINK.findall(page.read_text("utf-8"))
    }
    for path, uri in ROOT_PAGES.items():
        files.append(File.generated(config, uri, content=path.read_text("utf-8")))
    for path in sorted(linked - ROOT_PAGES.keys()):
        if path.is_file() and not path.is_relative_to(DOCS):
            files.append(File.generated(config, _uri(path), content=_listing(path)))
    return files


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    if uri.startswith("source/"):
        return markdown
    folder = (DOCS / uri).parent
    written_in = ROOT if uri in ROOT_PAGES.values() else folder

    def on_site(link):
        target = DOCS / _uri((written_in / link[0]).resolve())
        return Path(os.path.relpath(target, folder)).as_posix()

    return MATH_FENCE.sub(r"$$\n\1$$", LINK.sub(on_site, markdown))


def on_page_content(content, **_):
    def as_mathml(formula):
        display = "block" if formula[1] == "div" else "inline"
        return convert(html.unescape(formula[2]), display=display)

    return FORMULA.sub(as_mathml, content)


def on_env(env, config, **_):
    """Every page is rendered by now, so a public name without an anchor is on none of them."""
    package = config.plugins["mkdocstrings"].get_handler("python").collect("ctrmetrics", {})
    for name in package.extra["reference"]["public"]:
        try:
            config.plugins["autorefs"].get_item_url(name)
        except KeyError:
            log.warning(f"{name} is public, but no page in docs/reference has it")
    return env
