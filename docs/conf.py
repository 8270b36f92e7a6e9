"""Sphinx configuration of the manual. `make docs` builds it into build/docs."""

project = "hintfast"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings document the parameter types
napoleon_use_ivar = True
strip_signature_backslash = True  # keeps the trailing underscore of fitted attributes
default_role = "code"
html_theme = "furo"
html_title = project
html_show_copyright = False
