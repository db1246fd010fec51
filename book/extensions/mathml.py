"""A Sphinx extension that writes formulas as MathML, which needs no script and no network."""

from typing import Any

from docutils import nodes
from latex2mathml.converter import convert


def setup(sphinx: Any) -> dict[str, bool]:
    sphinx.add_html_math_renderer("mathml", (_inline, None), (_block, None))
    return {"parallel_read_safe": True}


def _inline(writer: Any, node: nodes.math) -> None:
    writer.body.append(convert(node.astext()))
    raise nodes.SkipNode


def _block(writer: Any, node: nodes.math_block) -> None:
    writer.body.append(f'<div class="formula">{convert(node.astext(), display="block")}</div>')
    raise nodes.SkipNode
