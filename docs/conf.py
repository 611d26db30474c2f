"""Sphinx's settings. `make docs` builds the site, and fails on any warning."""

import sys
from pathlib import Path

import devhal

sys.path.insert(0, str(Path(__file__).parent))

project = "devhal"
release = devhal.__version__
extensions = ["myst_parser", "breathe", "public_names"]
html_theme = "furo"
html_title = f"devhal {release}"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"  # Docstrings mark code as Markdown does.
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 100
add_module_names = False
# A C typedef has its struct's name, and Sphinx cannot parse a lambda in an initializer.
suppress_warnings = ["duplicate_declaration.c", "source_code_parser.cpp"]
breathe_domain_by_file_pattern = {"*/c_api.h": "c"}
smartquotes = False  # Docstrings quote strings that readers will copy.
