"""Pages that stand alone: no script, no request, and users' text stays text."""

import re
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from candor_registry.errors import pluralise
from candor_registry.gate import subgroup_tables as subgroups
from candor_registry.report.scales import Axis, shade
from candor_registry.report.subgroup_summary import summaries
from candor_registry.report.wording import number


def _prose(text: str) -> Markup:
    """Escape a message, and set the keys and commands that it quotes as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("candor_registry.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(prose=_prose, pluralise=pluralise, thousands="{:,}".format)
    environment.filters["number"] = partial(number, undefined="\N{EN DASH}")
    environment.globals.update(
        shade=shade,
        axis_over=Axis.over,
        blocks_in=subgroups.blocks_in,
        subgroup_summaries=summaries,
        subgroup_table=subgroups.subgroup_table,
        subgroup_tables=subgroups.subgroup_tables,
        subgroup_tally=subgroups.subgroup_tally,
    )
    return environment


def render(template_name: str, **context: Any) -> str:
    """Render a file of ``templates/``. Pages extend ``base.html`` and fill `title` and `body`."""
    page = _environment().get_template(template_name).render(**context)
    # A file name that is not valid Unicode must not keep the page from being saved.
    return page.encode(errors="replace").decode()
