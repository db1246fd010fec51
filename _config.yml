title: AI in a camera capsule
author: the capsulelib authors
copyright: "2026"

exclude_patterns: [_build, build, runs, ".*", "**/runs", "**.ipynb_checkpoints"]

# Chapters run at every build, so their pictures show real frames where the data is present.
# The committed notebooks are left as they are.
execute:
  execute_notebooks: force
  run_in_temp: true
  timeout: 600
  stderr_output: remove

bibtex_bibfiles: [book/references.bib]

html:
  extra_footer: Research software, not a medical device.

sphinx:
  local_extensions: {book.extensions.live: .}  # puts the checkout on the path, for all three
  config:
    nb_ipywidgets_js: {}  # the only widgets are libraries' progress bars; pages work offline
    # Jupyter Book's own list, less Thebe, whose script throws an error on every page.
    extensions:
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_external_toc
      - sphinx_comments
      - sphinx_design
      - sphinx_book_theme
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - book.extensions.live
      - book.extensions.mathml
      - book.extensions.pages
    html_context: {default_mode: auto} # unset, the theme logs an error
    html_math_renderer: mathml
    html_static_path: [book/static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    # Where a block has prompts, only its commands are copied. A cell's output gets no button.
    copybutton_prompt_text: '\$ |>>> |\.\.\. '
    copybutton_prompt_is_regexp: true
    copybutton_line_continuation_character: \
    copybutton_selector: "div:not(.output) > div.highlight > pre"
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    include_patterns: ["book/**", "notebooks/*.ipynb", CHANGELOG.md]
    bibtex_reference_style: author_year
    myst_heading_anchors: 3
    nb_execution_show_tb: true
    nb_merge_streams: true
    nb_render_markdown_format: myst
