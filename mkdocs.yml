site_name: pairedbench
site_description: Does your idea beat a tuned baseline, and for the reason you claim?
strict: true
hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Guides:
      - layer.md
      - training.md
      - data.md
      - script.md
      - gate.md
      - batch.md
      - paper.md
  - Background:
      - method.md
      - results.md
      - builtins.md
      - architecture.md
  - Reference:
      - glossary.md
      - reports.md
      - reference/commands.md
      - reference/python.md
      - reference/parts.md
      - reference/signatures.md

theme:
  name: material
  font: false  # so that a page loads nothing from another host
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
      toggle: {icon: material/weather-night, name: Dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      toggle: {icon: material/weather-sunny, name: Light colours}
extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            separate_signature: true
            line_length: 80
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
