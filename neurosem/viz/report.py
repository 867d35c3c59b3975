"""Self-contained HTML reports, in which everything but the markup is text."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import pandas as pd
from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem }
h2 { border-bottom: 1px solid #ccc; margin-top: 3rem }
img { max-width: 100% }
figure { margin: 1.5rem 0 }
figcaption, caption { color: #555; font-size: 14px; text-align: left }
div { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #e4e4e4; text-align: left }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 3


# A paragraph, a list, a heading, or a table or figure with its caption.
type Block = str | list[str] | Heading | tuple[pd.DataFrame | Figure, str]


def section(blocks: Iterable[Block]) -> str:
    """The HTML of some blocks."""
    return "\n".join(map(_html, blocks))


def page(title: str, sections: Iterable[str]) -> str:
    """A whole page of what `section` made."""
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n<h1>{escape(title)}</h1>\n"
        + "\n".join(sections)
        + "\n</html>\n"
    )


def _html(block: Block) -> str:
    match block:
        case str():
            return f"<p>{escape(block)}</p>"
        case list():
            return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in block) + "</ul>"
        case Heading(text, level):
            return f"<h{level}>{escape(text)}</h{level}>"
    content, caption = block[0], escape(block[1])
    if isinstance(content, Figure):
        image = io.BytesIO()
        content.savefig(image, format="jpeg", dpi=150, pil_kwargs={"quality": 88, "subsampling": 0})
        source = "data:image/jpeg;base64," + base64.b64encode(image.getvalue()).decode()
        shown = f'<img src="{source}" alt="{caption}" width="{content.get_figwidth() * 100:.0f}">'
    else:
        named = any(content.index.names)
        table = (content.reset_index() if named else content).map(_cell)
        with pd.option_context("display.max_colwidth", None):
            shown = f"<div>{table.to_html(index=False, border=0, justify='left')}</div>"
    return f"<figure>{shown}<figcaption>{caption}</figcaption></figure>"


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)
