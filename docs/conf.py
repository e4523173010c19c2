"""The manual as a site: ``make docs``. Its source is the whole repository, so relative links work in both."""

import sys
from importlib.metadata import version as installed
from importlib.resources import files
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("_site")))

project, release = "actdecode", installed("actdecode")
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/**"]

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "cyclopts.sphinx_ext",
    "myst_nb",
    "mathml",
    "references",
]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False  # so that two prices in a sentence are no equation
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # 'make notebook' runs it
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autosummary_generate = False
# Where a type would stand, the docstrings give a shape. These show it as text, and look for no class of that name.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"
viewcode_follow_imported_members = True

html_theme = "furo"
html_title = "actdecode"
html_math_renderer = "mathml"
# Equations need a font with mathematical tables, which many systems lack. ziamath ships one.
html_static_path = ["_site/static", str(files("ziamath") / "fonts/STIXTwoMath-Regular.ttf")]
html_css_files = ["manual.css"]
html_extra_path = ["_site/index.html"]
html_show_copyright = False
html_show_search_summary = False  # a page that is opened as a file may not fetch other pages
