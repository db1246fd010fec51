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
  extra_extensions: [capsulelib.book.live]
  config:
    include_patterns: ["book/**", "notebooks/*.ipynb"]
    bibtex_reference_style: author_year
    myst_heading_anchors: 3
    nb_execution_show_tb: true
    nb_merge_streams: true
