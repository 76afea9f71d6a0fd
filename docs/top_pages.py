"""A hook for MkDocs that adds the README and the changelog, which lie above the other pages."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_PAGES = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add both pages."""
    for page, name in _PAGES.items():
        text = (Path(config.docs_dir).parent / name).read_text(encoding="utf-8")
        files.append(File.generated(config, page, content=text.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point the links to the changelog at its page."""
    return markdown.replace("](../CHANGELOG.md", "](changelog.md").replace("](CHANGELOG.md", "](changelog.md")
