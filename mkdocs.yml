site_name: fastrl
site_description: Fast solvers with proved error bounds for finite Markov decision processes
site_dir: build/site
use_directory_urls: false  # so that the site also opens from disk
exclude_docs: |
  site/

nav:
  - Start here: index.md
  - Models:
      - models.md
      - structure.md
      - files.md
      - problems.md
  - Solvers:
      - solving.md
      - criteria.md
      - dynamic-programs.md
      - scaling.md
  - Experiments:
      - bandits.md
      - learning.md
      - your-own.md
  - command.md
  - Speed:
      - performance.md
      - benchmarking.md
  - Reference:
      - reference/fastrl.md
      - reference/problems.md
      - reference/bandits.md
      - reference/learning.md
      - reference/plot.md
      - reference/mpi.md
      - reference/bench.md
  - The project:
      - CONTRIBUTING.md
      - internals.md
      - CHANGELOG.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so that the site fetches nothing

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

hooks:
  - docs/site/pages.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_options: {warnings: false}
            docstring_section_style: list
            separate_signature: true
            line_length: 100
            show_bases: false
            show_source: false
            show_root_toc_entry: false
            show_root_full_path: false
            filters:  # private names, and the methods that only solvers and new kinds of model need
              - "!^(_|require_|refuse_|from_saved|from_structure|saved_|starting_|with_reward_errors|with_outcomes)"
              - "!^(action_values|describe|expanded_bytes|is_listed|less_constant|listed_pairs|offers|operator|pair_table)$"
              - "!^(recomputing|row_length|sampler|sharpest_form|sign|undiscounted|unlisted_chain|values_of_pairs)$"
