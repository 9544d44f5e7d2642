"""A MkDocs hook. It adds the pages outside `docs` to the site, and keeps the repository's relative links working."""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE_DOCS = ("README.md", "CHANGELOG.md", "benchmarks/README.md")
_RELATIVE_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")


def _site_path(path: Path) -> str:
    name = path.resolve().relative_to(ROOT).as_posix()
    return name.removeprefix("docs/") if name.startswith("docs/") else f"project/{name}"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name in OUTSIDE_DOCS:
        files.append(File.generated(config, _site_path(ROOT / name), abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    folder, site_folder = Path(page.file.abs_src_path).parent, posixpath.dirname(page.file.src_uri) or "."
    return _RELATIVE_LINK.sub(lambda link: posixpath.relpath(_site_path(folder / link[0]), site_folder), markdown)
