site_name: fourfold
site_description: Classification metrics on streams
strict: true
use_directory_urls: false # So that the site opens from a folder, with no server.
theme:
  name: readthedocs
  highlightjs: false # It would come from the network.
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py]
            filters: public
            members_order: source
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
